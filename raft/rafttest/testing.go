package rafttest

import (
	"flag"
	"os"
	"testing"
	"time"
)

// Eventually waits for a condition, for long enough on a crowded machine.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// Main runs more tests at once than there are cores, since they mostly wait for elections.
func Main(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // the command line is parsed later, and wins
	os.Exit(m.Run())
}
