package command

import (
	"slices"
	"strings"
)

// Spec is one row of the command table.
type Spec struct {
	Name  string // lower case; "client|list" for a subcommand
	Arity int    // arguments, the name included; -n means n or more
	Flags Flags
	Keys  Keys
	// Run is nil for a container, and for a command that needs a connection or
	// the cluster, which the server binds by Name.
	Run func(*Context, [][]byte)

	// Categories are the ACL categories. A row names them only where they differ
	// from those of its container or Group; those that Flags imply are added.
	Categories Categories
	Tips       string // hints for cluster clients, separated by spaces
	Since      string // the Redis version that introduced the command
	Syntax     string // the arguments after the name, in the notation of syntax.go
	Summary    string

	// FindKeys appends the indexes of the keys to dst, where Keys cannot describe them.
	FindKeys func(args [][]byte, dst []int) []int
	// FlagKey gives the flags of args[index], where they depend on the arguments.
	FlagKey func(args [][]byte, index int) KeyFlags

	// Subcommands makes the row a container. HELP is added to them.
	Subcommands []*Spec

	// The table fills in the rest.
	ID     int // dense, below len(All()); not stable across versions
	Group  Group
	Parent *Spec // a subcommand's container

	word   string // Name without the container's
	oneKey bool   // the only key is the first argument
}

// Flags say how a command behaves. All but NoKeyspace are Redis's.
type Flags uint32

// The flags, in the order in which COMMAND lists them.
const (
	Write           Flags = 1 << iota // may change the keyspace
	ReadOnly                          // reads the keyspace and never changes it
	DenyOOM                           // may use more memory
	Admin                             // for operators; hidden from MONITOR
	PubSub                            // part of publish and subscribe
	NoScript                          // refused in scripts
	Blocking                          // may make the client wait
	Loading                           // allowed while data is loading
	AllowStale                        // allowed on a copy that is out of date
	SkipMonitor                       // not shown by MONITOR in the usual place
	SkipSlowlog                       // not recorded in the slow log
	Fast                              // takes constant or logarithmic time
	NoAuth                            // allowed before logging in
	NoMandatoryKeys                   // may be given no keys
	NoAsyncLoading                    // refused while a copy is being replaced
	NoMulti                           // refused in transactions
	MovableKeys                       // a first, last and step cannot find the keys; the table sets it
	AllowBusy                         // allowed while a script overruns

	// COMMAND does not show these.
	MayReplicate // not a write, but may have effects
	NoKeyspace   // Run needs nothing of its Context but Reply
	OnlySentinel // exists only on a Sentinel port
)

var flagNames = strings.Fields(`write readonly denyoom admin pubsub noscript blocking loading stale skip_monitor
	skip_slowlog fast no_auth no_mandatory_keys no_async_loading no_multi movablekeys allow_busy`)

// Names returns the flags as COMMAND shows them.
func (f Flags) Names() []string { return bitNames(f, flagNames) }

// Categories is a set of ACL categories.
type Categories uint32

// The categories, in the order in which COMMAND lists them.
const (
	CategoryKeyspace Categories = 1 << iota
	CategoryRead
	CategoryWrite
	CategorySet
	CategorySortedSet
	CategoryList
	CategoryHash
	CategoryString
	CategoryBitmap
	CategoryHyperLogLog
	CategoryGeo
	CategoryStream
	CategoryPubSub
	CategoryAdmin
	CategoryFast
	CategorySlow
	CategoryBlocking
	CategoryDangerous
	CategoryConnection
	CategoryTransaction
	CategoryScripting
	CategoryBloom
)

var categoryNames = strings.Fields(`keyspace read write set sortedset list hash string bitmap hyperloglog geo
	stream pubsub admin fast slow blocking dangerous connection transaction scripting bloom`)

// Names returns the categories' names, without the "@".
func (c Categories) Names() []string { return bitNames(c, categoryNames) }

// FindCategory returns the category with a name in lower case, or 0.
func FindCategory(name string) Categories {
	if at := slices.Index(categoryNames, name); at >= 0 {
		return 1 << at
	}
	return 0
}

// withImplied adds the categories that follow from a command's flags.
func (c Categories) withImplied(flags Flags) Categories {
	if flags&ReadOnly != 0 && c&CategoryScripting == 0 {
		c |= CategoryRead
	}
	if flags&Fast == 0 {
		c |= CategorySlow
	}
	for flag, implied := range map[Flags]Categories{
		Write: CategoryWrite, Admin: CategoryAdmin | CategoryDangerous, PubSub: CategoryPubSub,
		Fast: CategoryFast, Blocking: CategoryBlocking,
	} {
		if flags&flag != 0 {
			c |= implied
		}
	}
	return c
}

// Group is a chapter of the reference, named as in COMMAND DOCS.
type Group string

// The groups.
const (
	GroupGeneric      Group = "generic"
	GroupString       Group = "string"
	GroupList         Group = "list"
	GroupHash         Group = "hash"
	GroupSet          Group = "set"
	GroupSortedSet    Group = "sorted-set"
	GroupStream       Group = "stream"
	GroupBitmap       Group = "bitmap"
	GroupHyperLogLog  Group = "hyperloglog"
	GroupGeo          Group = "geo"
	GroupBloom        Group = "bf"
	GroupPubSub       Group = "pubsub"
	GroupTransactions Group = "transactions"
	GroupScripting    Group = "scripting"
	GroupConnection   Group = "connection"
	GroupServer       Group = "server"
	GroupCluster      Group = "cluster"
	GroupSentinel     Group = "sentinel"
)

var groupCategories = map[Group]Categories{
	GroupGeneric: CategoryKeyspace, GroupString: CategoryString, GroupList: CategoryList, GroupHash: CategoryHash,
	GroupSet: CategorySet, GroupSortedSet: CategorySortedSet, GroupStream: CategoryStream,
	GroupBitmap: CategoryBitmap, GroupHyperLogLog: CategoryHyperLogLog, GroupGeo: CategoryGeo,
	GroupBloom: CategoryBloom, GroupTransactions: CategoryTransaction, GroupScripting: CategoryScripting,
	GroupConnection: CategoryConnection,
}

// Tips that several rows share.
const (
	tipRandom      = "nondeterministic_output"
	tipRandomOrder = "nondeterministic_output_order"
	tipAllNodes    = "request_policy:all_nodes response_policy:all_succeeded"
	tipAllShards   = "request_policy:all_shards response_policy:all_succeeded"
	tipSumOfShards = "request_policy:multi_shard response_policy:agg_sum"
)

// bitNames returns names[i] for each bit i of set.
func bitNames[Bits ~uint32](set Bits, names []string) (chosen []string) {
	for i, name := range names {
		if set&(1<<i) != 0 {
			chosen = append(chosen, name)
		}
	}
	return chosen
}

// Accepts reports whether the arity allows count arguments, the name included.
func (s *Spec) Accepts(count int) bool {
	return count == s.Arity || s.Arity < 0 && count >= -s.Arity
}

// ArityError is the reply to a wrong number of arguments.
func (s *Spec) ArityError() string {
	return "ERR wrong number of arguments for '" + s.Name + "' command"
}

// title is the command as it is typed: "CLIENT LIST".
func (s *Spec) title() string { return strings.ToUpper(strings.ReplaceAll(s.Name, "|", " ")) }
