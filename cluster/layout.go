package cluster

import (
	"cmp"
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"flotilla/peer"
	"flotilla/raft"
	"flotilla/slots"
)

// NodeID names a data directory: 40 hex digits, made once.
type NodeID string

// Short returns enough of the id to tell nodes apart in a message.
func (id NodeID) Short() string { return string(id[:min(len(id), 8)]) }

// GroupID names a Raft group, and the directory of a node's copy of it.
type GroupID string

// MetadataGroup is the group that agrees on the Layout.
const MetadataGroup GroupID = "metadata"

// ShardID numbers a shard.
type ShardID int

// Group returns the shard's Raft group.
func (id ShardID) Group() GroupID { return GroupID("shard-" + strconv.Itoa(int(id))) }

// shard returns the shard whose group this is, or NoShard.
func (id GroupID) shard() ShardID {
	number, err := strconv.Atoi(strings.TrimPrefix(string(id), "shard-"))
	if err != nil {
		return NoShard
	}
	return ShardID(number)
}

// A copy's id is its node's, and a count of the times that the node has rebuilt it.
func copyID(node NodeID, incarnation int) raft.CopyID {
	return raft.CopyID(fmt.Sprintf("%s.%d", node, incarnation))
}

func parseCopyID(id raft.CopyID) (node NodeID, incarnation int) {
	name, count, _ := strings.Cut(string(id), ".")
	incarnation, _ = strconv.Atoi(count)
	return NodeID(name), incarnation
}

// NodeOf returns the node that holds a copy.
func NodeOf(id raft.CopyID) NodeID {
	node, _ := parseCopyID(id)
	return node
}

// Layout is the state of the metadata group: what the cluster consists of, and
// what applies to all of it. A Layout never changes once it is shared, and a
// cluster has only one of each Version, so a node may adopt a later one from anybody.
type Layout struct {
	Cluster       string `json:"cluster"`
	Version       uint64 `json:"version"` // 1 is the founding record
	Sharded       bool   `json:"sharded"`
	Copies        int    `json:"copies"`
	ShardsPerNode int    `json:"shards_per_node"`
	// Protocol is the latest version whose features are in use. See RequireProtocol.
	Protocol peer.Version `json:"protocol"`

	Members []NodeID `json:"members"` // in the order in which they joined
	// Newcomers are the members that were admitted blank, and may yet turn out to replace another.
	Newcomers []NodeID `json:"newcomers,omitempty"`
	// Leaving are the members whose slots and copies are being taken over.
	Leaving []NodeID `json:"leaving,omitempty"`
	// Expelled are the nodes that a recovery gave up for lost. Their copies are never listened to again.
	Expelled []NodeID `json:"expelled,omitempty"`

	Metadata  []NodeID      `json:"metadata"` // the holders of the metadata group
	Shards    []ShardLayout `json:"shards"`   // in the order of their ids
	NextShard ShardID       `json:"next_shard"`
	// Founders are each group's first voters. They never change, so one that starts late still begins with the same log.
	Founders map[GroupID][]NodeID `json:"founders"`
	// Settling are the groups whose voters are not yet their holders. Former holders keep their copies until then.
	Settling []GroupID `json:"settling,omitempty"`

	Moves    []Move `json:"moves,omitempty"`
	LastMove uint64 `json:"last_move"`
	// MovedSlots counts the slots that have moved since there were last no Moves.
	MovedSlots int `json:"moved_slots,omitempty"`
	// Unbalanced says that the members have changed since the Moves were planned.
	Unbalanced bool `json:"unbalanced,omitempty"`
	// Pinned are the slots that a person has placed. They move only when their node leaves.
	Pinned slots.Ranges `json:"pinned,omitempty"`

	Settings  map[string]Override `json:"settings,omitempty"`
	Users     Roster              `json:"users,omitzero"`
	Libraries [][]byte            `json:"libraries,omitempty"` // the source of each function library
	// LibrariesVersion is the Version in which they last changed.
	LibrariesVersion uint64 `json:"libraries_version,omitempty"`

	// LastBackupUnix is when `flotilla backup` last succeeded, or 0.
	LastBackupUnix int64 `json:"last_backup_unix,omitempty"`
}

// ShardLayout places one shard. Ranges are replaced, never changed in place.
type ShardLayout struct {
	ID    ShardID      `json:"id"`
	Slots slots.Ranges `json:"slots"`
	Nodes []NodeID     `json:"nodes"` // the first is its home, which should lead
	// FirstSlots are those with which its log began.
	FirstSlots slots.Ranges `json:"first_slots,omitempty"`
}

// Move takes slots from one shard to another.
type Move struct {
	ID    uint64       `json:"id,omitempty"` // 0 while it waits its turn
	From  ShardID      `json:"from"`         // NoShard for slots that nobody has
	To    ShardID      `json:"to"`
	Slots slots.Ranges `json:"slots"`
}

// NoShard is the source of slots that have no owner.
const NoShard ShardID = -1

func (m Move) isRunning() bool { return m.ID != 0 }

// isMoving reports whether a shard has slots to give or to take.
func (l *Layout) isMoving(shard ShardID) bool {
	return slices.ContainsFunc(l.Moves, func(m Move) bool { return m.From == shard || m.To == shard })
}

// shard returns a shard's layout, or nil if there is no such shard.
func (l *Layout) shard(id ShardID) *ShardLayout {
	if at, found := slices.BinarySearchFunc(l.Shards, id, func(s ShardLayout, id ShardID) int { return cmp.Compare(s.ID, id) }); found {
		return &l.Shards[at]
	}
	return nil
}

func (l *Layout) hasFinished(move uint64) bool {
	return move <= l.LastMove && !slices.ContainsFunc(l.Moves, func(m Move) bool { return m.ID == move })
}

// finishMove records how a running move has ended, and reports whether it was still running. One that failed waits its turn again.
func (l *Layout) finishMove(id uint64, landed bool) bool {
	at := slices.IndexFunc(l.Moves, func(m Move) bool { return m.ID == id })
	if at < 0 {
		return false
	}
	m := l.Moves[at]
	if l.Moves = slices.Delete(l.Moves, at, at+1); !landed {
		m.ID = 0
		l.Moves = append(l.Moves, m)
		return true
	}
	if from := l.shard(m.From); from != nil {
		from.Slots = from.Slots.Without(m.Slots...)
	}
	l.shard(m.To).Slots = l.shard(m.To).Slots.With(m.Slots...)
	if l.MovedSlots += m.Slots.Len(); len(l.Moves) == 0 {
		l.MovedSlots = 0
	}
	return true
}

// Override is a value from CONFIG SET.
type Override struct {
	Value   []byte `json:"value"`
	Version uint64 `json:"version"` // of the layout that introduced it
	// AtStart is the start-up value that it replaced, on the node that took the command.
	AtStart []byte `json:"at_start"`
}

func digest(parts ...string) string {
	sum := sha1.Sum([]byte(strings.Join(parts, " ")))
	return hex.EncodeToString(sum[:])
}

// groups yields each group with its holders, which the owner of a successor may change.
func (l *Layout) groups() iter.Seq2[GroupID, *[]NodeID] {
	return func(yield func(GroupID, *[]NodeID) bool) {
		for i := range l.Shards {
			if !yield(l.Shards[i].ID.Group(), &l.Shards[i].Nodes) {
				return
			}
		}
		yield(MetadataGroup, &l.Metadata)
	}
}

// holders returns the nodes on which a group is placed.
func (l *Layout) holders(id GroupID) []NodeID {
	if id == MetadataGroup {
		return l.Metadata
	}
	if placed := l.shard(id.shard()); placed != nil {
		return placed.Nodes
	}
	return nil
}

// unsettle notes that a group's holders have changed.
func (l *Layout) unsettle(id GroupID) {
	if !slices.Contains(l.Settling, id) {
		l.Settling = append(l.Settling, id)
	}
}

// successor returns a copy with the next version, which the caller may change.
func (l *Layout) successor() *Layout {
	next := *l
	next.Version++
	for _, nodes := range []*[]NodeID{&next.Members, &next.Newcomers, &next.Leaving, &next.Expelled} {
		*nodes = slices.Clone(*nodes)
	}
	next.Shards, next.Settling = slices.Clone(l.Shards), slices.Clone(l.Settling)
	next.Moves, next.Libraries = slices.Clone(l.Moves), slices.Clone(l.Libraries)
	for _, holders := range next.groups() {
		*holders = slices.Clone(*holders)
	}
	next.Settings, next.Founders = map[string]Override{}, map[GroupID][]NodeID{}
	maps.Copy(next.Settings, l.Settings)
	maps.Copy(next.Founders, l.Founders)
	return &next
}

func without[T comparable](items []T, item T) []T {
	return slices.DeleteFunc(items, func(other T) bool { return other == item })
}
