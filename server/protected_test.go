package server

import (
	"net"
	"testing"

	"flotilla/acl"
	"flotilla/cluster"
	"flotilla/config"
)

type remoteSocket struct{ net.Conn }

func (remoteSocket) LocalAddr() net.Addr  { return nil }
func (remoteSocket) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)} }

func TestProtectedModeIsOnByDefault(t *testing.T) {
	c, err := config.Load(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	var s Server
	s.settings.Store(&settings{Config: c})
	s.SetUsers(&cluster.Users{Users: acl.Initial()})
	if _, refusal := s.admit(newSocket(remoteSocket{}), directFace); refusal != errProtected {
		t.Errorf("a client on another machine got %q", refusal)
	}
}
