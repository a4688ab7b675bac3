package poll

import "os"

const (
	// heavyBytes is the input that makes a turn long: a pipeline, or a large value.
	heavyBytes = 1 << 10
	// A connection gains a point for each read, and loses more for each long turn. It belongs in
	// a loop when it has reached the top of the scale, and in Go's poller when it has reached the bottom.
	topScore     = 32
	heavyPenalty = 4
	firstScore   = 2 * heavyPenalty // so that one which pipelines from the start soon leaves its loop
)

// placement is which poller has a connection. It belongs to the reader.
type placement struct {
	coroutine *coroutine // nil unless there is a loop for the connection
	task      *task      // nil while Go's poller has it
	score     int
}

// Go runs serve in the background, as the connection's reader.
func (c *Conn) Go(serve func()) {
	l := nextLoop()
	if l == nil {
		go serve()
		return
	}
	c.coroutine = newCoroutine(l, serve)
	c.move()
	if c.score = firstScore; c.task == nil {
		go c.coroutine.resume(false)
	} else {
		l.add(c.coroutine)
	}
}

// StepAside has the rest of this turn run apart from the loop.
func (c *Conn) StepAside() {
	if c.score = max(c.score-heavyPenalty, 0); c.task != nil {
		c.coroutine.stepAside()
	}
}

// Await waits until done is closed. The connections of a loop that wait for one channel are resumed together.
func (c *Conn) Await(done <-chan struct{}) {
	if c.task != nil {
		c.coroutine.await(done)
	}
	<-done
}

func (c *Conn) beforeRead() {
	if c.task != nil && c.score == 0 || c.task == nil && c.score == topScore && c.coroutine != nil {
		c.move()
	}
}

func (c *Conn) afterRead(readBytes, roomBytes int) {
	if c.score = min(c.score+1, topScore); c.task != nil {
		c.task.mayHaveInput = readBytes == roomBytes
	}
	if readBytes >= heavyBytes {
		c.StepAside()
	}
}

// move gives the socket to the other poller, unless that has to be left for another time.
func (c *Conn) move() {
	if c.task != nil {
		c.coroutine.stepAside()
	}
	if !c.mu.TryLock() { // a Write may wait for ever
		return
	}
	defer c.mu.Unlock()
	if c.task == nil {
		t, err := newTask(c.coroutine, c.transport)
		if err != nil {
			c.score = 0
			return
		}
		c.task, c.transport = t, t
	} else if fd := c.task.release(); fd >= 0 {
		file := os.NewFile(uintptr(fd), "socket")
		raw, _ := file.SyscallConn() // fails only for a nil file
		c.task, c.transport = nil, inGoPoller{raw, file}
	}
	// These fail only where the next read will.
	_, _ = c.transport.SetReadDeadline(c.readDeadline), c.transport.SetWriteDeadline(c.writeDeadline)
}
