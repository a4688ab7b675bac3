// Package poll serves many connections from few goroutines, in code that reads as if each had its own.
//
// Go's poller costs a small request a read that finds nothing, a trip through the scheduler, and often the waking
// of a second thread. So a connection's code runs as a coroutine instead. A loop resumes those whose sockets have
// input, one after another, and each has its turn until it waits in Read or Await.
//
// A turn may do anything, and wait for anything. One that knows it will take long calls StepAside, and goes on in
// parallel with the loop. If it does not, a watchdog replaces the loop's goroutine, and the others are late by 4 ms.
//
// Long turns are better off with Go's poller and scheduler, so a connection moves there for as long as it has many.
// Only Linux has loops; elsewhere all connections stay there.
package poll
