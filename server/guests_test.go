package server

import (
	"testing"
)

func TestWaitLeavesNoRecordOfAGuest(t *testing.T) {
	gs := &guests{byClient: map[uint64]*guest{}}
	if gs.writesOf(7); len(gs.byClient) > 0 {
		t.Error("the client is remembered until its link ends")
	}
}
