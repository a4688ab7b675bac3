// Package migrate moves data into and out of a running cluster, as its client.
//
// Whatever comes in first becomes RDB files on the caller's machine, and is read
// twice: once to check it, and once to write it. So nothing is written unless all
// of it is sound and fits. It is written in numbered pieces, which a shard executes
// at most once, so a failover or a slot move neither loses nor repeats a write.
//
// Whatever goes out is each shard's RDB file, as a replica would get it. A file
// has its final name only when it is whole, and never replaces another.
//
// Memory does not grow with the data, except for the largest value, and for an
// append-only file, which is replayed in memory. No error or report holds a password.
package migrate

// Reporter shows a person how the work is going. Any goroutine may call it.
type Reporter interface {
	// Begin starts a stage, and ends the one before. Its size is 0 if it is not known.
	Begin(title string, sizeBytes int64)
	Advance(doneBytes int64)
	// Show replaces the title of the stage.
	Show(state string)
	// Say reports something that should stay on the screen.
	Say(format string, args ...any)
}
