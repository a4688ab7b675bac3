package command

// These are the rows of ACL. The server implements them.

func init() {
	const open = NoScript | Loading | AllowStale
	const flags = open | Admin
	register(GroupServer, []*Spec{
		{Name: "acl", Arity: -2,
			Since: "6.0.0", Summary: "Manages the cluster's users.", Subcommands: []*Spec{
				{Name: "acl|cat", Arity: -2, Flags: open,
					Since: "6.0.0", Syntax: "[category]", Summary: "Names the categories, or the commands in one."},
				{Name: "acl|deluser", Arity: -3, Flags: flags, Tips: tipAllNodes,
					Since: "6.0.0", Syntax: "username...", Summary: "Deletes users, and closes their connections on every node."},
				{Name: "acl|dryrun", Arity: -4, Flags: flags,
					Since: "7.0.0", Syntax: "username command [arg]...", Summary: "Says whether a user may run a command."},
				{Name: "acl|genpass", Arity: -2, Flags: open,
					Since: "6.0.0", Syntax: "[bits:int]", Summary: "Returns a random password."},
				{Name: "acl|getuser", Arity: 3, Flags: flags,
					Since: "6.0.0", Syntax: "username", Summary: "Describes a user."},
				{Name: "acl|list", Arity: 2, Flags: flags,
					Since: "6.0.0", Summary: "Returns the users as the lines of an ACL file."},
				{Name: "acl|load", Arity: 2, Flags: flags,
					Since: "6.0.0", Summary: "Replaces the cluster's users with those in this node's aclfile."},
				{Name: "acl|log", Arity: -2, Flags: flags,
					Since: "6.0.0", Syntax: "[count:int|RESET]", Summary: "Returns or forgets what this node has denied of late."},
				{Name: "acl|save", Arity: 2, Flags: flags, Tips: tipAllNodes,
					Since: "6.0.0", Summary: "Writes the users to this node's aclfile, if that is in its data directory."},
				{Name: "acl|setuser", Arity: -3, Flags: flags, Tips: tipAllNodes,
					Since: "6.0.0", Syntax: "username [rule]...", Summary: "Creates or changes a user on every node."},
				{Name: "acl|users", Arity: 2, Flags: flags,
					Since: "6.0.0", Summary: "Names the users."},
				{Name: "acl|whoami", Arity: 2, Flags: open,
					Since: "6.0.0", Summary: "Returns the name of the connection's user."},
			}},
	})
}
