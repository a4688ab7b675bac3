// Package acl holds Redis's access control lists: users, the rules that describe them, and the check of a command.
//
// A User and a Users never change once they have been returned, so any goroutine may read them, and a change makes
// new ones. Passwords are kept only as SHA-256 hashes, and no error repeats one. A user's Rules, applied to a new
// user, give the same user again, which is how users are stored.
//
// The check is driven by the command table, so a new command is covered by its row. The package does no I/O.
package acl
