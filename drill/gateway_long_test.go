//go:build long

package drill

import (
	"fmt"
	"strings"
	"testing"
)

func TestGatewaysThroughEveryFault(t *testing.T) {
	for _, sharded := range []bool{true, false} {
		t.Run(fmt.Sprint("sharded=", sharded), func(t *testing.T) {
			o := testOptions()
			o.Program, o.Gateway, o.Sharded = program(t), true, sharded
			mustPass(t, o)
		})
	}
}

func TestARollingRestartFailsNoCommandAtTheGateways(t *testing.T) {
	for _, sharded := range []bool{true, false} {
		t.Run(fmt.Sprint("sharded=", sharded), func(t *testing.T) {
			o := testOptions()
			o.Program, o.Gateway, o.Sharded, o.Faults = program(t), true, sharded, []string{"rolling-restart"}
			o.Duration = oneFault
			if r := mustPass(t, o); len(r.Errors) > 0 {
				t.Error(r.ErrorSummary())
			}
		})
	}
}

func TestAGatewayDrillWithoutHotKeysFails(t *testing.T) {
	o := testOptions()
	o.Program, o.Gateway, o.Faults, o.Duration = program(t), true, []string{"failover"}, oneFault
	o.Directives = []string{"--hotkey-threshold", "1000000"}
	if r := mustRun(t, o); r.Passed || !strings.Contains(strings.Join(r.Failures, "\n"), "under a lease") {
		t.Errorf("the failures are %q", r.Failures)
	}
}

func TestMutantThatRecallsNoLease(t *testing.T) {
	o := mutantOptions(t, overlay(t, edit{"shard/lease.go", "len(leased.loans) > 0 {", "false {"}), "failover")
	o.Gateway = true
	mustCatch(t, o, func(r *Result) int { return r.StaleReads })
}
