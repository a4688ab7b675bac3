//go:build long

package e2e

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Each program is a worker, and a producer if it is run by itself. They print "queued N" for a job that was
// acknowledged, "done N" for one that has run, and "uncertain pop" when taking one got -UNCERTAIN.
const (
	sidekiqJobs = `
require "sidekiq"
$stdout.sync = Redis.silence_deprecations = true

class Job
  include Sidekiq::Worker
  def perform(n) = print("done #{n}\n")
end

if Sidekiq.server?
  require "sidekiq/fetch"
  Sidekiq::BasicFetch.prepend(Module.new do
    def retrieve_work
      super
    rescue Redis::CommandError => e
      print("uncertain pop\n") if e.message.start_with?("UNCERTAIN")
      raise
    end
  end)
else
  (0..).each do |n|
    Job.perform_async(n)
    print("queued #{n}\n")
  rescue Redis::CommandError
  ensure
    sleep 0.005
  end
end
`
	celeryJobs = `
import itertools, os, time
import celery, kombu, redis
from kombu.transport.redis import Channel, QoS

app = celery.Celery("jobs", broker=os.environ["REDIS_URL"])
app.conf.broker_transport_options = {"visibility_timeout": 5}

def say(line):
    os.write(1, (line + "\n").encode())

@app.task(name="job")
def job(n):
    say(f"done {n}")

def watched(step):
    def call(*args, **options):
        try:
            return step(*args, **options)
        except redis.ResponseError as e:
            if "UNCERTAIN" in str(e):
                say("uncertain pop")
            raise
    return call

# Celery pops in two steps: BRPOP, and then a transaction that records the job as unacknowledged.
Channel._brpop_read, QoS.append = watched(Channel._brpop_read), watched(QoS.append)

if __name__ == "__main__":
    for n in itertools.count():
        try:
            job.apply_async((n,), retry=False)
            say(f"queued {n}")
        except (redis.ResponseError, kombu.exceptions.OperationalError):
            pass
        time.sleep(0.005)
`
)

func TestSidekiqOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	if err := exec.Command("ruby", "-e", `require "sidekiq"`).Run(); err != nil {
		t.Skip("needs ruby-sidekiq:", err)
	}
	jobsOutliveTheLeader(t, "jobs.rb", sidekiqJobs, "ruby jobs.rb", "sidekiq --require ./jobs.rb --concurrency 3")
}

func TestCeleryOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	const python = "/usr/bin/python3" // for which Debian's packages install
	if err := exec.Command(python, "-c", "import celery, redis").Run(); err != nil {
		t.Skip("needs python3-celery and python3-redis:", err)
	}
	jobsOutliveTheLeader(t, "jobs.py", celeryJobs, python+" jobs.py", python+" -m celery --app jobs worker --pool solo")
}

// A jobBook is what the programs have printed.
type jobBook struct {
	mu        sync.Mutex
	queued    []string
	done      map[string]bool
	uncertain int
}

// follow runs a program until it exits.
func (b *jobBook) follow(program *exec.Cmd) error {
	output, err := program.StdoutPipe()
	if err == nil {
		err = program.Start()
	}
	if err != nil {
		return err
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		b.note(lines.Text())
	}
	return program.Wait()
}

func (b *jobBook) note(line string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch word, job, _ := strings.Cut(line, " "); word {
	case "queued":
		b.queued = append(b.queued, job)
	case "done":
		b.done[job] = true
	case "uncertain":
		b.uncertain++
	}
}

func (b *jobBook) counts() (done, undone, uncertain int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, job := range b.queued {
		if !b.done[job] {
			undone++
		}
	}
	return len(b.done), undone, b.uncertain
}

func jobsOutliveTheLeader(t *testing.T, file, source, producer, worker string) {
	f, dir, book := startGateways(t, singleShard), t.TempDir(), &jobBook{done: map[string]bool{}}
	must(t, os.WriteFile(filepath.Join(dir, file), []byte(source), 0o600))
	leader := f.leader(0)
	survivor := gatewayOf(f.others(leader)[0])
	// Celery's worker exits at any error reply, so a program is restarted, as its service manager would.
	run := func(line string) (stop func()) {
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() {
			for words := strings.Fields(line); ctx.Err() == nil; {
				program := exec.CommandContext(ctx, words[0], words[1:]...)
				program.Dir, program.Env, program.Stderr = dir, append(os.Environ(), "REDIS_URL=redis://"+survivor), t.Output()
				if err := book.follow(program); ctx.Err() == nil {
					t.Logf("%s: %v", line, err)
				}
			}
		})
		stop = func() {
			cancel()
			running.Wait()
		}
		t.Cleanup(stop)
		return stop
	}
	awaitJobs := func() {
		before, _, _ := book.counts()
		eventually(t, "more jobs to be done", func(context.Context) error {
			done, _, _ := book.counts()
			return expect(done >= before+200, "%d are, after %d", done, before)
		})
	}

	run(worker)
	stopProducer := run(producer)
	awaitJobs()
	leader.Kill()
	f.leader(0, f.others(leader)...)
	awaitJobs()
	stopProducer()
	eventually(t, "every acknowledged job to be done", func(context.Context) error {
		_, undone, uncertain := book.counts()
		return expect(undone <= uncertain, "%d are not, and %d pops were uncertain", undone, uncertain)
	})
	done, undone, uncertain := book.counts()
	t.Logf("%d jobs done, %d not, and %d uncertain pops", done, undone, uncertain)
}
