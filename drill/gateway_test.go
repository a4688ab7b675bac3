package drill

import (
	"testing"
	"time"
)

func TestTheGatewayKeepsThePromises(t *testing.T) {
	skipIfShort(t)
	o := testOptions()
	o.Program, o.Gateway, o.Faults = program(t), true, []string{"partition-leader", "pause-leader", "failover"}
	o.Duration = 8 * time.Second
	if r := mustPass(t, o); r.LeasedReads == 0 || r.Redirects > 0 {
		t.Errorf("%d leased reads, and %d redirects", r.LeasedReads, r.Redirects)
	}
}
