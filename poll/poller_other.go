//go:build !linux

package poll

import "errors"

// poller cannot be made here, so there are no loops.
type poller struct{}

func newPoller() (*poller, error)            { return nil, errors.ErrUnsupported }
func (*poller) addCopy(uintptr) (int, error) { return -1, errors.ErrUnsupported }
func (*poller) remove(int)                   {}
func (*poller) take() []readiness            { return nil }
func (*poller) sleep()                       {}
func (*poller) interrupt()                   {}
func giveWay()                               {}
