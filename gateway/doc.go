// Package gateway carries clients' commands from the node that they are connected
// to, the front, to the node that leads a shard, and splits and merges the commands
// that span shards. It knows nothing of connections' state or of shards.
//
// A front has one Link to each other node, which all its clients share. A Frame is
// one client's commands for one shard. Frames are executed concurrently and answered
// in any order, so the caller keeps a client's order: it sends no command for a slot
// while another frame with that slot is unanswered.
//
// An answer is the replies in RESP, in order. A command whose reply is NotRun, or is
// missing from the end, has not happened and never will. When a link is lost, nothing
// is known of the frames that it had sent, except that none of their commands will run
// after one that a later link from the same process has brought.
//
// Lock order: Links.mu or Leases.mu, then wire.mu. No callback is called under any.
package gateway
