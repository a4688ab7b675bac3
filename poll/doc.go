// Package poll serves many connections from few goroutines, in code that reads as if each had its own.
//
// Go's poller costs a small request a read that finds nothing, a trip through the scheduler, and often the waking
// of a second thread. So a connection's code runs as a coroutine instead. A loop resumes those whose sockets have
// input, one after another, and each has its turn until it waits in Read or Await.
//
// A turn may do anything, and wait for anything. One that knows it will take long calls StepAside, and goes on in
// parallel with the loop. If it does not, a watchdog starts a new loop, and the others are late by 4 ms at most.
//
// Only Linux has loops. A Conn that no loop has adopted works the same, on a goroutine and Go's poller.
package poll
