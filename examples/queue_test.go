package examples

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"flotilla/examples/queue"
)

func (s scene) openQueue(client redis.UniversalClient, redeliverAfter time.Duration) (q *queue.Queue) {
	s.until("the queue", func() (err error) {
		q, err = queue.Open(s.ctx, client, s.name, redeliverAfter)
		return err
	})
	return q
}

func TestQueueWhileLeadersDie(t *testing.T) {
	const jobs = 400
	s := newStorm(t)
	key := "{queue:" + s.name + "}"
	queues := make(map[redis.UniversalClient]*queue.Queue)
	var mu sync.Mutex
	deliveries, done := make(map[string]int), make(map[string]string)
	var consumers sync.WaitGroup
	consuming, stop := context.WithCancel(s.ctx)
	defer consumers.Wait()
	defer stop()
	for _, client := range s.clients {
		q := s.openQueue(client, 300*time.Millisecond)
		queues[client] = q
		consumers.Go(func() {
			for consuming.Err() == nil {
				job, err := q.Pop(consuming)
				if err != nil {
					time.Sleep(10 * time.Millisecond)
					continue
				}
				mu.Lock()
				deliveries[job.ID]++
				dies := deliveries[job.ID] == 1 && job.ID[len(job.ID)-1] == '7'
				if !dies {
					done[job.ID] = job.Body
				}
				mu.Unlock()
				if !dies {
					_ = q.Ack(consuming, job) // or it comes again
				}
			}
		})
	}

	s.run(key, jobs, func(client redis.UniversalClient, n int) {
		delay := time.Duration(n%3) * 100 * time.Millisecond
		s.until("a push", func() error { return queues[client].Push(s.ctx, strconv.Itoa(n), fmt.Sprint("body ", n), delay) })
	})
	var stream *redis.XInfoStream
	s.eventually("an empty queue", func() bool {
		waiting, err := s.client.Exists(s.ctx, key+":delayed", key+":bodies").Result()
		if err == nil {
			stream, err = s.client.XInfoStream(s.ctx, key).Result()
		}
		return err == nil && waiting == 0 && stream.Length == 0
	})
	stop()
	consumers.Wait()

	want := make(map[string]string)
	for n := range jobs {
		want[strconv.Itoa(n)] = fmt.Sprint("body ", n)
	}
	s.equal(done, want)
	s.equal(stream.EntriesAdded, int64(jobs))
	s.wants(&redis.XPending{Consumers: map[string]int64{}})(s.client.XPending(s.ctx, key, "workers").Result())
}

func TestQueueHoldsBackDelayedAndTakenJobs(t *testing.T) {
	onEveryShape(t, func(s scene) {
		const delay = 200 * time.Millisecond
		producer, consumer := s.openQueue(s.resending(), time.Hour), s.openQueue(s.client, time.Hour)
		s.refused(producer.Push(s.ctx, "", "", 0))
		s.refused(producer.Push(s.ctx, "soon", "", -time.Second))
		start := time.Now()
		s.ok(producer.Push(s.ctx, "now", "", 0))
		s.ok(producer.Push(s.ctx, "later", "", time.Hour))
		s.ok(producer.Push(s.ctx, "soon", "", delay))
		for _, id := range []string{"now", "soon"} {
			job, err := consumer.Pop(s.ctx)
			s.wants(id)(job.ID, err)
		}
		if waited := time.Since(start); waited < delay-time.Millisecond {
			s.Errorf("the delayed job came after %v", waited)
		}
		brief, cancel := context.WithTimeout(s.ctx, delay)
		defer cancel()
		s.refused(errorOf(consumer.Pop(brief)))
	})
}

func TestNotifications(t *testing.T) {
	onEveryShape(t, func(s scene) {
		inbox := queue.Inbox{Client: s.resending(), User: s.name}
		notices := []queue.Notice{{ID: "1", Text: "away"}, {ID: "2", Text: "a:b"}, {ID: "3", Text: "a:b"}}
		s.refused(inbox.Send(s.ctx, queue.Notice{ID: "a:b"}))
		s.ok(inbox.Send(s.ctx, notices[0]))
		live, err := inbox.Listen(s.ctx)
		if err != nil {
			s.Fatal(err)
		}
		for _, notice := range notices[1:] {
			s.ok(inbox.Send(s.ctx, notice))
			for got := range live { // another node may still have been passing the first one on
				if got != notices[0] {
					s.equal(got, notice)
					break
				}
			}
		}
		s.ok(s.ctx.Err())
		for _, notice := range notices {
			s.wants(notice)(inbox.Next(s.ctx))
			s.ok(inbox.Dismiss(s.ctx, notice))
		}
		s.wants(int64(0))(s.client.LLen(s.ctx, "{inbox:"+s.name+"}").Result())
	})
}
