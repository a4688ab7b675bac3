package examples

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"flotilla/examples/redpacket"
)

// packetOfKind takes each split and each time of drawing in turn.
func packetOfKind(n int, cents, shares int64) redpacket.Packet {
	split := []redpacket.Split{redpacket.DoubleMean, redpacket.Segments}[n%2]
	return redpacket.Packet{
		ID: strconv.Itoa(n), Sender: fmt.Sprint("sender:", n), Cents: cents, Shares: shares, Split: split, Ahead: n/2%2 == 0, TTL: time.Hour,
	}
}

// A flakyWallet fails before or after a credit, or confirms one and forgets it.
type flakyWallet struct{ redpacket.Wallet }

func (w flakyWallet) Credit(ctx context.Context, payoutID, account string, cents int64) error {
	switch rand.N(8) {
	case 0:
		return errors.New("refused")
	case 1:
		return errors.Join(w.Wallet.Credit(ctx, payoutID, account, cents), errors.New("timed out"))
	case 2:
		return nil
	}
	return w.Wallet.Credit(ctx, payoutID, account, cents)
}

func TestRedPacketsWhileLeadersDie(t *testing.T) {
	const packets, people, clicks, cents = 24, 10, 2, 10_007
	s := newStorm(t)
	db := s.database(1)
	packet := func(n int) redpacket.Packet {
		p := packetOfKind(n, cents, people-2)
		if n%3 == 0 { // its expiry races with the grabs, and leaves a rest
			p.Shares, p.TTL = people+2, time.Duration(1+n*5)*time.Millisecond
		}
		return p
	}
	var shares [packets][people][clicks]int64
	s.run("{packets:r}", packets*people*clicks, func(client redis.UniversalClient, task int) {
		room, n, person := redpacket.Room{Client: client, Name: "r"}, task/clicks/people, task/clicks%people
		s.until("the sending", func() error { return room.Send(s.ctx, packet(n)) })
		s.until("an answer", func() (err error) {
			shares[n][person][task%clicks], err = room.Grab(s.ctx, packet(n).ID, fmt.Sprint(n, ":", person))
			if errors.Is(err, redpacket.ErrEmpty) || errors.Is(err, redpacket.ErrExpired) {
				return nil
			}
			return err
		})
		_ = room.Settle(s.ctx, flakyWallet{db}, 50*time.Millisecond) // a later call makes up for it
	})

	room := redpacket.Room{Client: s.client, Name: "r"}
	for n := range packets {
		var statement redpacket.Statement
		s.eventually("every cent to be paid", func() bool {
			err := room.Settle(s.ctx, db, time.Millisecond)
			if err == nil {
				statement, err = room.Reconcile(s.ctx, db, packet(n).ID)
			}
			return err == nil && statement.Paid == cents
		})
		var grabbed, winners int64
		for person, got := range shares[n] {
			s.equal(got[1], got[0])
			s.wants(got[0])(db.Balance(s.ctx, fmt.Sprint(n, ":", person)))
			grabbed, winners = grabbed+got[0], winners+min(got[0], 1)
		}
		s.equal(statement, redpacket.Statement{Cents: cents, Paid: cents, Refunded: cents - grabbed})
		s.wants(cents - grabbed)(db.Balance(s.ctx, packet(n).Sender))
		if n%3 != 0 {
			s.equal([]int64{winners, grabbed}, []int64{packet(n).Shares, cents})
		}
	}
	s.eventually("an empty queue", func() bool {
		return room.Settle(s.ctx, db, time.Millisecond) == nil && s.client.Exists(s.ctx, "{packets:r}:payouts").Val() == 0
	})
}

func TestRedPacketSharesAddUp(t *testing.T) {
	onEveryShape(t, func(s scene) {
		room, db := redpacket.Room{Client: s.resending(), Name: s.name}, s.database(1)
		sizes := [][2]int64{{1, 1}, {5, 5}, {6, 5}, {100, 2}, {redpacket.MaxCents, 1}, {redpacket.MaxCents, 3}}
		together(4*len(sizes), func(n int) {
			p := packetOfKind(n, sizes[n/4][0], sizes[n/4][1])
			s.ok(room.Send(s.ctx, p))
			left := p.Cents
			for person := range p.Shares {
				share, err := room.Grab(s.ctx, p.ID, fmt.Sprint(person))
				if err != nil || share < 1 || p.Split == redpacket.DoubleMean && share*(p.Shares-person) > 2*left {
					s.Errorf("%+v: a share of %d out of %d, error %v", p, share, left, err)
				}
				left -= share
				s.ok(s.client.ZScore(s.ctx, "{packets:"+s.name+"}:payouts", fmt.Sprintf("%s:grab:%d:%d", p.ID, share, person)).Err())
			}
			s.equal(left, int64(0))
			s.fails(errorOf(room.Grab(s.ctx, p.ID, "late")), redpacket.ErrEmpty)
			s.wants(redpacket.Statement{Cents: p.Cents, Owed: p.Cents})(room.Reconcile(s.ctx, db, p.ID))
		})
	})
}

func TestRedPacketFavoursNoPlaceInLine(t *testing.T) {
	s := onSingleShard(t)
	room := redpacket.Room{Client: s.client, Name: s.name}
	const shares, mean = redpacket.MaxShares, 3
	for n := range 2 {
		p := packetOfKind(n, mean*shares, shares)
		s.ok(room.Send(s.ctx, p))
		var firstHalf []int
		s.ok(s.client.LRange(s.ctx, "{packets:"+s.name+"}:shares:"+p.ID, 0, shares/2-1).ScanSlice(&firstHalf))
		sum := 0
		for _, share := range firstHalf {
			sum += share
		}
		if fair := mean * shares / 2; sum < fair*95/100 || sum > fair*105/100 { // over seven standard deviations
			s.Errorf("%s gave the first half %d cents of %d", p.Split, sum, p.Cents)
		}
	}
}

func TestRedPacketRefusals(t *testing.T) {
	onEveryShape(t, func(s scene) {
		room := redpacket.Room{Client: s.client, Name: s.name}
		for _, spoil := range []func(*redpacket.Packet){
			func(p *redpacket.Packet) { p.Cents = 4 },
			func(p *redpacket.Packet) { p.Cents = -100 },
			func(p *redpacket.Packet) { p.Cents = redpacket.MaxCents + 1 },
			func(p *redpacket.Packet) { p.Shares = 0 },
			func(p *redpacket.Packet) { p.ID = "a:b" },
			func(p *redpacket.Packet) { p.Sender = "" },
			func(p *redpacket.Packet) { p.Split = "" },
			func(p *redpacket.Packet) { p.TTL = 0 },
		} {
			p := packetOfKind(0, 100, 5)
			spoil(&p)
			s.fails(room.Send(s.ctx, p), redpacket.ErrInvalid)
		}
		s.fails(errorOf(room.Grab(s.ctx, "0", "a")), redpacket.ErrNotFound)
		s.fails(errorOf(room.Reconcile(s.ctx, nil, "0")), redpacket.ErrNotFound)
		s.equal(s.keysWithPrefix("{packets:"+s.name), []string(nil))

		p := packetOfKind(0, 100, 5)
		p.TTL = time.Millisecond
		s.ok(room.Send(s.ctx, p))
		p.Cents++
		s.fails(room.Send(s.ctx, p), redpacket.ErrConflict)
		time.Sleep(2 * p.TTL)
		s.fails(errorOf(room.Grab(s.ctx, p.ID, "a")), redpacket.ErrExpired)
	})
}
