package queue

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// InboxCap is how many notices an inbox keeps. Past that, the oldest are dropped.
const InboxCap = 1000

// An Inbox carries notices to one user, in two ways. The list keeps them until they are read; the channel reaches
// all who are listening just then, at most once.
//
//	{inbox:USER}          list of ID:TEXT, oldest first; also the name of the channel
//	{inbox:USER}:sent:ID  marks an id as used, for a day
type Inbox struct {
	Client redis.UniversalClient
	User   string
}

// A Notice has an id with no colon.
type Notice struct{ ID, Text string }

func (n Notice) encode() string { return n.ID + ":" + n.Text }

func decode(message string) Notice {
	id, text, _ := strings.Cut(message, ":")
	return Notice{id, text}
}

func (in Inbox) key() string { return "{inbox:" + in.User + "}" }

var notify = redis.NewScript(`
if not redis.call('SET', KEYS[2], 1, 'NX', 'PX', ARGV[2]) then return 0 end
redis.call('RPUSH', KEYS[1], ARGV[1])
redis.call('LTRIM', KEYS[1], -ARGV[3], -1)
return redis.call('PUBLISH', KEYS[1], ARGV[1])`)

// Send stores and publishes a notice. A repeat with the same id does neither.
func (in Inbox) Send(ctx context.Context, n Notice) error {
	if n.ID == "" || strings.Contains(n.ID, ":") {
		return errors.New("queue: a notice needs an id with no colon")
	}
	return notify.Run(ctx, in.Client, []string{in.key(), in.key() + ":sent:" + n.ID}, n.encode(), repeatWindow.Milliseconds(), InboxCap).Err()
}

// Next blocks until there is a notice, and returns the oldest, which stays until Dismiss.
func (in Inbox) Next(ctx context.Context) (Notice, error) {
	for ctx.Err() == nil {
		// Moving the head to the head is a blocking peek. BLPOP would lose the notice with a lost reply.
		message, err := in.Client.BLMove(ctx, in.key(), in.key(), "LEFT", "LEFT", time.Second).Result()
		if !errors.Is(err, redis.Nil) {
			return decode(message), err
		}
	}
	return Notice{}, ctx.Err()
}

// Dismiss removes a notice. A repeat changes nothing.
func (in Inbox) Dismiss(ctx context.Context, n Notice) error {
	return in.Client.LRem(ctx, in.key(), 1, n.encode()).Err()
}

// Listen subscribes, and then delivers the notices that are sent until ctx ends.
func (in Inbox) Listen(ctx context.Context) (<-chan Notice, error) {
	subscription := in.Client.Subscribe(ctx, in.key())
	if _, err := subscription.Receive(ctx); err != nil {
		subscription.Close()
		return nil, err
	}
	context.AfterFunc(ctx, func() { subscription.Close() })
	notices := make(chan Notice)
	go func() {
		defer close(notices)
		for message := range subscription.Channel() {
			select {
			case notices <- decode(message.Payload):
			case <-ctx.Done():
			}
		}
	}()
	return notices, nil
}
