// Package redpacket shares a sum of money out at random among the first people to grab it.
//
// A room's keys share a slot, so one script takes a share, records it and queues its payout. Rooms spread over the shards.
//
//	{packets:ROOM}:packet:ID  hash: the terms, the cents and shares left, the refund
//	{packets:ROOM}:shares:ID  list: the shares that were drawn ahead of time
//	{packets:ROOM}:grabs:ID   hash: person → cents
//	{packets:ROOM}:expiry     sorted set: packet ids, by expiry time
//	{packets:ROOM}:payouts    sorted set: what the wallet is owed, by the time of the next try
//
// The records are the accounts, and never expire. After an error that this package does not name, the outcome is
// unknown: repeat the call.
package redpacket

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// These errors are final, and mean that nothing was written.
var (
	ErrInvalid  = errors.New("redpacket: invalid argument")
	ErrConflict = errors.New("redpacket: another packet has that id")
	ErrNotFound = errors.New("redpacket: no such packet")
	ErrEmpty    = errors.New("redpacket: all shares are taken")
	ErrExpired  = errors.New("redpacket: expired")
)

// The limits of one packet. Lua computes in doubles and prints 14 digits, so sums up to MaxCents stay exact.
const (
	MaxCents  = 1_000_000_000_000
	MaxShares = 10_000
)

// A Split is a way to draw shares. In both, every share is at least a cent, and coming early is no advantage.
type Split string

const (
	// DoubleMean draws each share evenly from below twice the mean of what is left.
	DoubleMean Split = "double-mean"
	// Segments cuts a line at random points, which gives a wider spread.
	Segments Split = "segments"
)

// A Packet is the terms on which money is sent.
type Packet struct {
	ID     string // chosen by the caller; no colon
	Sender string
	Cents  int64
	Shares int64
	Split  Split
	Ahead  bool          // draw all shares when sending, instead of one at each grab
	TTL    time.Duration // then the rest goes back to the sender
}

func (p Packet) check() error {
	switch {
	case p.ID == "" || strings.Contains(p.ID, ":") || p.Sender == "":
		return fmt.Errorf("%w: a packet needs a sender, and an id with no colon", ErrInvalid)
	case p.Shares < 1 || p.Shares > MaxShares:
		return fmt.Errorf("%w: a packet has 1 to %d shares", ErrInvalid, MaxShares)
	case p.Cents < p.Shares || p.Cents > MaxCents:
		return fmt.Errorf("%w: %d shares need %d to %d cents", ErrInvalid, p.Shares, p.Shares, int64(MaxCents))
	case p.Split != DoubleMean && p.Split != Segments:
		return fmt.Errorf("%w: unknown split %q", ErrInvalid, p.Split)
	case p.TTL < time.Millisecond:
		return fmt.Errorf("%w: the TTL must be at least 1 ms", ErrInvalid)
	}
	return nil
}

// A Room holds packets and their payout queue.
type Room struct {
	Client redis.UniversalClient
	Name   string
}

func (r Room) key(suffix string) string { return "{packets:" + r.Name + "}:" + suffix }

// run runs a script that begins with onPacket.
func (r Room) run(ctx context.Context, script *redis.Script, id string, args ...any) *redis.Cmd {
	keys := []string{r.key("packet:" + id), r.key("shares:" + id), r.key("grabs:" + id), r.key("expiry"), r.key("payouts")}
	return script.Run(ctx, r.Client, keys, append([]any{id}, args...)...)
}

const clock = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
`

const onPacket = clock + `
local packet, drawn, grabs, expiry, payouts = unpack(KEYS)
local id = ARGV[1]
`

// draw returns the next share, and leaves at least a cent for each of the others.
const draw = `
math.randomseed(tonumber(ARGV[2]))
local function draw(split, cents, shares)
  if shares == 1 then return cents end
  local spare, extra = cents - shares, 0
  if split == 'double-mean' then
    extra = math.random() * 2 * spare / shares
  else
    -- Where the first of shares-1 random cuts falls. The others are spread evenly over the rest of the line.
    extra = spare * (1 - math.random() ^ (1 / (shares - 1)))
  end
  -- Always rounding down would favour the last to come.
  return 1 + math.min(spare, math.floor(extra + math.random()))
end
`

var send = redis.NewScript(onPacket + draw + `
local terms, sender, cents, shares, split, ahead, ttl = unpack(ARGV, 3)
local sent = redis.call('HGET', packet, 'terms')
if sent then return sent == terms and 1 or 0 end
redis.call('HSET', packet, 'terms', terms, 'sender', sender, 'split', split,
  'cents', cents, 'left', cents, 'shares', shares, 'expires', now + ttl)
redis.call('ZADD', expiry, now + ttl, id)
if ahead == '1' then
  local left = tonumber(cents)
  for n = tonumber(shares), 1, -1 do
    local share = draw(split, left, n)
    redis.call('RPUSH', drawn, share)
    left = left - share
  end
end
return 1`)

// Send offers a packet whose money the caller has already taken from the sender. A repeat changes nothing.
func (r Room) Send(ctx context.Context, p Packet) error {
	if err := p.check(); err != nil {
		return err
	}
	sent, err := r.run(ctx, send, p.ID, rand.Int32(), fmt.Sprint(p),
		p.Sender, p.Cents, p.Shares, string(p.Split), p.Ahead, p.TTL.Milliseconds()).Bool()
	if err == nil && !sent {
		return ErrConflict
	}
	return err
}

var grab = redis.NewScript(onPacket + draw + `
local person = ARGV[3]
local share = redis.call('HGET', grabs, person)
if share then return share end
local split, left, shares, expires, refund =
  unpack(redis.call('HMGET', packet, 'split', 'left', 'shares', 'expires', 'refund'))
if not split then return -1 end
if shares == '0' then return -2 end
if refund or now >= tonumber(expires) then return -3 end
share = tonumber(redis.call('LPOP', drawn) or draw(split, tonumber(left), tonumber(shares)))
redis.call('HSET', packet, 'left', left - share, 'shares', shares - 1)
redis.call('HSET', grabs, person, share)
redis.call('ZADD', payouts, now, id .. ':grab:' .. share .. ':' .. person)
return share`)

var refusals = map[int64]error{-1: ErrNotFound, -2: ErrEmpty, -3: ErrExpired}

// Grab returns the person's share. A repeat returns the same share, even once the packet is empty or has expired.
func (r Room) Grab(ctx context.Context, id, person string) (cents int64, err error) {
	if person == "" {
		return 0, fmt.Errorf("%w: a person needs a name", ErrInvalid)
	}
	cents, err = r.run(ctx, grab, id, rand.Int32(), person).Int64()
	if cents < 0 {
		return 0, refusals[cents]
	}
	return cents, err
}
