package cluster

import "flotilla/slots"

// Directory is the reply to FLOTILLA ROUTES: what a tool needs in order to address each shard.
type Directory struct {
	Cluster   string           `json:"cluster"`
	Sharded   bool             `json:"sharded"`
	Databases int              `json:"databases"`
	Nodes     []string         `json:"nodes"` // as HOST:PORT
	Shards    []DirectoryEntry `json:"shards"`
}

// DirectoryEntry says where one shard is served.
type DirectoryEntry struct {
	ID    ShardID      `json:"id"`
	Slots slots.Ranges `json:"slots"`
	// Leader is HOST:PORT as a redirect would name it, or empty during an election.
	Leader      string `json:"leader"`
	BudgetBytes int64  `json:"budget_bytes"` // 0 means no limit
}
