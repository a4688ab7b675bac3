package command

// These are the rows of the commands about the node's files. The server implements them.

func init() {
	const flags = Admin | NoScript | NoAsyncLoading
	register(GroupServer, []*Spec{
		{Name: "bgrewriteaof", Arity: 1, Flags: flags,
			Since: "1.0.0", Summary: "Starts a snapshot of each of the node's copies, which compacts their logs."},
		{Name: "bgsave", Arity: -1, Flags: flags,
			Since: "1.0.0", Syntax: "[SCHEDULE]", Summary: "Starts writing the node's keys to an RDB file."},
		{Name: "lastsave", Arity: 1, Flags: Loading | AllowStale | Fast, Categories: CategoryAdmin | CategoryDangerous, Tips: tipRandom,
			Since: "1.0.0", Summary: "Returns when the RDB file was last written, or the node started."},
		{Name: "save", Arity: 1, Flags: flags | NoMulti,
			Since: "1.0.0", Summary: "Writes the node's keys to an RDB file."},
	})
}
