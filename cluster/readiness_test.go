package cluster

import (
	"testing"

	"flotilla/raft"
)

func TestPullsWeight(t *testing.T) {
	wanted := []wantedCopy{{node: "a", id: "a.0"}, {node: "b", id: "b.0"}, {node: "c", id: "c.1"}}
	fit := func(id raft.CopyID) raft.Member { return raft.Member{ID: id, Voter: true, Live: true, CaughtUp: true} }
	dead := func(id raft.CopyID) raft.Member { return raft.Member{ID: id, Voter: true} }
	for _, test := range []struct {
		name   string
		others []raft.Member
		want   bool
	}{
		{"all is well", []raft.Member{fit("b.0"), fit("c.1")}, true},
		{"another holder is down", []raft.Member{dead("b.0"), fit("c.1")}, true},
		{"a former holder still helps", []raft.Member{fit("b.0"), fit("c.1"), fit("d.0")}, true},
		{"not added", []raft.Member{fit("b.0"), dead("c.0")}, false},
		{"a learner", []raft.Member{fit("b.0"), {ID: "c.1", Live: true, CaughtUp: true}}, false},
		{"behind", []raft.Member{fit("b.0"), {ID: "c.1", Live: true, Voter: true}}, false},
		{"its former self still counts", []raft.Member{fit("b.0"), fit("c.1"), dead("c.0")}, false},
		{"the node that it replaces still counts", []raft.Member{fit("b.0"), fit("c.1"), dead("d.0")}, false},
	} {
		if got := pullsWeight("c.1", append(test.others, fit("a.0")), wanted); got != test.want {
			t.Errorf("%s: got %v", test.name, got)
		}
	}
}
