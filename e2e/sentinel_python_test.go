//go:build long

package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"testing"
)

// pythonWriter prints each member that it has added through redis-py's Sentinel client.
const pythonWriter = `
import itertools, sys, time
import redis, redis.sentinel

sentinels = redis.sentinel.Sentinel([("127.0.0.1", int(port)) for port in sys.argv[1:]], min_other_sentinels=2, socket_timeout=5)
master = sentinels.master_for("mymaster")
for n in itertools.count():
    try:
        master.sadd("redis-py", n)
        print(n, flush=True)
    except redis.RedisError:
        pass
    time.sleep(0.005)
`

func TestRedisPyFollowsTheLeader(t *testing.T) {
	t.Parallel()
	const python = "/usr/bin/python3" // for which Debian's python3-redis installs
	if err := exec.Command(python, "-c", "import redis").Run(); err != nil {
		t.Skip("needs python3-redis:", err)
	}
	f := startWatched(t, singleShard)
	args := []string{"-c", pythonWriter}
	for _, addr := range f.SentinelOptions().SentinelAddrs {
		args = append(args, portOf(addr))
	}
	writer := exec.CommandContext(patiently(t), python, args...)
	output, err := writer.StdoutPipe()
	must(t, err)
	writer.Stderr = os.Stderr
	must(t, writer.Start())
	t.Cleanup(func() { _ = writer.Wait() })

	writes := &tally{fleet: f, stop: func() { _ = writer.Process.Kill() }, acknowledged: map[string][]any{"redis-py": nil}}
	read := make(chan struct{})
	go func() {
		defer close(read)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			writes.mu.Lock()
			writes.acknowledged["redis-py"] = append(writes.acknowledged["redis-py"], lines.Text())
			writes.mu.Unlock()
		}
	}()
	writes.progresses()
	killed := f.sentinelsSettle()
	killed.Kill()
	writes.progresses()

	// The killed node takes the leadership back, and redis-py hears no events.
	must(t, killed.Start())
	f.healthy()
	writes.progresses()
	writes.stop()
	<-read
	writes.lostNothing()
}
