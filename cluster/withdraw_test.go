package cluster

import (
	"slices"
	"testing"

	"flotilla/raft"
)

func TestWithdrawalsKeepALiveMajority(t *testing.T) {
	// The first copy leads. Each one stays, is down, withdraws, or has vanished while leaving.
	for before, want := range map[string]string{
		"sww": "s", "sws": "ss", "swv": "s", "svw": "s", "sswww": "ss",
		"ssv": "ssv", // nobody is in a hurry
		"swd": "swd", // the rest would be no majority
		"wws": "wws", // the leader hands over first
	} {
		var members []raft.Member
		departures := map[NodeID]departure{}
		for i, state := range before {
			node := NodeID([]rune{state, '0' + rune(i)})
			members = append(members, raft.Member{ID: copyID(node, 0), Voter: true, Live: state == 's' || state == 'w'})
			departures[node] = map[rune]departure{'w': withdrawing, 'v': vanished}[state]
		}
		for range before {
			id := nextWithdrawal(members, departures, members[0].ID)
			members = slices.DeleteFunc(members, func(m raft.Member) bool { return m.ID == id })
		}
		var got string
		for _, m := range members {
			got += string(m.ID[0])
		}
		if got != want {
			t.Errorf("%s becomes %s, want %s", before, got, want)
		}
	}
}
