package command

// These are the rows of the commands of Redis's replication. The server implements them.

func init() {
	register(GroupServer, []*Spec{
		{Name: "psync", Arity: -3, Flags: Admin | NoScript | NoAsyncLoading | NoMulti,
			Since: "2.8.0", Syntax: "replicationid offset:int", Summary: "Makes the connection a replica, which resumes at the offset if it can."},
		{Name: "replconf", Arity: -1, Flags: Admin | NoScript | Loading | AllowStale | AllowBusy,
			Since: "3.0.0", Syntax: "[option value]...", Summary: "Describes a replica before it syncs, or acknowledges an offset. SHARD names the shard to sync."},
		{Name: "replicaof", Arity: -3, Flags: Admin | NoScript | AllowStale | NoAsyncLoading,
			Since: "5.0.0", Syntax: "(host port:int|NO ONE) [FORCE]", Summary: "Has the shard follow another server, read-only, or stop."},
		{Name: "slaveof", Arity: -3, Flags: Admin | NoScript | AllowStale | NoAsyncLoading,
			Since: "1.0.0", Syntax: "(host port:int|NO ONE) [FORCE]", Summary: "Is the old name of REPLICAOF."},
		{Name: "sync", Arity: 1, Flags: Admin | NoScript | NoAsyncLoading | NoMulti,
			Since: "1.0.0", Summary: "Makes the connection a replica, which is sent all the data and then every write."},
	})
}
