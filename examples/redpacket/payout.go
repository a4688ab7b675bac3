package redpacket

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Wallet is the system that holds people's money.
type Wallet interface {
	// Credit must count each payout id once, however often it is called.
	Credit(ctx context.Context, payoutID, account string, cents int64) error
	Credited(ctx context.Context, payoutID string) (bool, error)
}

const batchSize = 100

// claim returns the members that are due, and makes them due again later, in case the caller dies.
var claim = redis.NewScript(clock + `
local due = redis.call('ZRANGE', KEYS[1], '-inf', now, 'BYSCORE', 'LIMIT', 0, ARGV[2])
for _, member in ipairs(due) do redis.call('ZADD', KEYS[1], now + ARGV[1], member) end
return due`)

var refund = redis.NewScript(onPacket + `
local sender, left = unpack(redis.call('HMGET', packet, 'sender', 'left'))
if sender and redis.call('HSETNX', packet, 'refund', left) == 1 and left ~= '0' then
  redis.call('HSET', packet, 'left', 0)
  redis.call('DEL', drawn)
  redis.call('ZADD', payouts, now, id .. ':refund:' .. left .. ':' .. sender)
end
return redis.call('ZREM', expiry, id)`)

// Settle refunds a batch of expired packets, and pays a batch of payouts. What fails is due again after retryAfter.
// Any number of workers may call it in a loop.
func (r Room) Settle(ctx context.Context, wallet Wallet, retryAfter time.Duration) error {
	if retryAfter < time.Millisecond {
		return fmt.Errorf("%w: retryAfter must be at least 1 ms", ErrInvalid)
	}
	eachDue := func(key string, do func(member string) error) error {
		due, err := claim.Run(ctx, r.Client, []string{key}, retryAfter.Milliseconds(), batchSize).StringSlice()
		for _, member := range due {
			err = errors.Join(err, do(member))
		}
		return err
	}
	return errors.Join(
		eachDue(r.key("expiry"), func(id string) error { return r.run(ctx, refund, id).Err() }),
		eachDue(r.key("payouts"), func(payout string) error { return r.pay(ctx, wallet, payout) }),
	)
}

// pay takes a payout, whose id is PACKET:KIND:CENTS:ACCOUNT, off the queue only once the wallet has it.
func (r Room) pay(ctx context.Context, wallet Wallet, payout string) error {
	fields := strings.SplitN(payout, ":", 4)
	if len(fields) != 4 {
		return fmt.Errorf("redpacket: malformed payout %q", payout)
	}
	cents, err := strconv.ParseInt(fields[2], 10, 64)
	if err != nil {
		return err
	}
	if err := wallet.Credit(ctx, payout, fields[3], cents); err != nil {
		return err
	}
	return r.Client.ZRem(ctx, r.key("payouts"), payout).Err()
}

// A Statement says where a packet's cents are: Cents = Left + Paid + Owed.
type Statement struct {
	Cents    int64
	Left     int64 // still to be grabbed
	Paid     int64 // in the wallet
	Owed     int64 // grabbed or refunded, and not yet in the wallet
	Refunded int64 // the sender's part of Paid and Owed
}

// Reconcile checks a packet's records against the wallet, and queues again whatever the wallet lacks.
func (r Room) Reconcile(ctx context.Context, wallet Wallet, id string) (Statement, error) {
	s, payouts, err := r.records(ctx, id)
	if err != nil {
		return Statement{}, err
	}
	for payout, cents := range payouts {
		credited, err := wallet.Credited(ctx, payout)
		if err != nil {
			return Statement{}, err
		}
		if credited {
			s.Paid += cents
			continue
		}
		s.Owed += cents
		if err := r.Client.ZAddNX(ctx, r.key("payouts"), redis.Z{Member: payout}).Err(); err != nil {
			return Statement{}, err
		}
	}
	if s.Left+s.Paid+s.Owed != s.Cents {
		return s, fmt.Errorf("redpacket: %s does not add up: %+v", id, s)
	}
	return s, nil
}

// records reads a packet at one instant, with the cents of every payout that it has caused.
func (r Room) records(ctx context.Context, id string) (Statement, map[string]int64, error) {
	tx := r.Client.TxPipeline()
	fields, grabs := tx.HGetAll(ctx, r.key("packet:"+id)), tx.HGetAll(ctx, r.key("grabs:"+id))
	if _, err := tx.Exec(ctx); err != nil {
		return Statement{}, nil, err
	}
	if len(fields.Val()) == 0 {
		return Statement{}, nil, ErrNotFound
	}
	var packet struct {
		Sender string `redis:"sender"`
		Cents  int64  `redis:"cents"`
		Left   int64  `redis:"left"`
		Refund int64  `redis:"refund"`
	}
	if err := fields.Scan(&packet); err != nil {
		return Statement{}, nil, err
	}
	payouts := make(map[string]int64)
	for person, share := range grabs.Val() {
		cents, err := strconv.ParseInt(share, 10, 64)
		if err != nil {
			return Statement{}, nil, err
		}
		payouts[fmt.Sprintf("%s:grab:%d:%s", id, cents, person)] = cents
	}
	if packet.Refund > 0 {
		payouts[fmt.Sprintf("%s:refund:%d:%s", id, packet.Refund, packet.Sender)] = packet.Refund
	}
	return Statement{Cents: packet.Cents, Left: packet.Left, Refunded: packet.Refund}, payouts, nil
}
