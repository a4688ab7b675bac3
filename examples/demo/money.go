package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"flotilla/examples/flashsale"
	"flotilla/examples/internal/shop"
	"flotilla/examples/lock"
	"flotilla/examples/redpacket"
)

func (d demo) lock(ctx context.Context) {
	locker, name := lock.Locker{Client: d.client, TTL: time.Second}, d.name("report")
	say("Three workers each hold a lock for longer than its lease of %v.", locker.TTL)
	together(3, func(worker int) {
		check(locker.Do(ctx, name, func(ctx context.Context, token int64) error {
			say("worker %d has the lock, with token %d", worker, token)
			time.Sleep(locker.TTL * 6 / 5)
			return locker.Do(ctx, name, func(_ context.Context, token int64) error {
				say("worker %d still has it, and re-enters with token %d", worker, token)
				return nil
			})
		}))
	})
}

func (d demo) flashSale(ctx context.Context) {
	const stock, buyers = 10, 200
	sale := flashsale.Sale{Client: d.client, Name: d.name("phone")}
	check(sale.Open(ctx, stock))
	say("%d buyers want %d items, and the winners click again.", buyers, stock)
	var refused atomic.Int64
	together(buyers, func(i int) {
		buyer := fmt.Sprint("buyer-", i)
		item, err := sale.Buy(ctx, buyer)
		if errors.Is(err, flashsale.ErrSoldOut) {
			refused.Add(1)
			return
		}
		check(err)
		say("%s got item %d, and on the second click item %d", buyer, item, must(sale.Buy(ctx, buyer)))
	})
	say("%d were told that it is sold out; %d items are left", refused.Load(), must(sale.Left(ctx)))
}

func (d demo) redPacket(ctx context.Context) {
	room, wallet := redpacket.Room{Client: d.client, Name: d.name("family")}, must(shop.Open(ctx, 1))
	defer wallet.Close()
	packet := redpacket.Packet{Sender: "sender", Cents: 10_000, Shares: 5, TTL: time.Hour}
	grab := func(people int) (shares []int64) {
		check(room.Send(ctx, packet))
		for i := range people {
			shares = append(shares, must(room.Grab(ctx, packet.ID, fmt.Sprint("person-", i))))
		}
		return shares
	}
	say("%d cents in %d shares:", packet.Cents, packet.Shares)
	for _, packet.Split = range []redpacket.Split{redpacket.DoubleMean, redpacket.Segments} {
		for _, packet.Ahead = range []bool{true, false} {
			packet.ID = fmt.Sprint(packet.Split, "-", packet.Ahead)
			say("  %-11s  ahead=%-5t  %v", packet.Split, packet.Ahead, grab(5))
		}
	}

	packet.ID, packet.TTL = "unpopular", 2*time.Second
	say("Only two people grab the next: %v", grab(2))
	say("  before the payouts: %+v", must(room.Reconcile(ctx, wallet, packet.ID)))
	check(room.Settle(ctx, wallet, time.Second))
	say("  after the payouts:  %+v", must(room.Reconcile(ctx, wallet, packet.ID)))
	time.Sleep(packet.TTL)
	check(room.Settle(ctx, wallet, time.Second))
	say("  after it expires:   %+v", must(room.Reconcile(ctx, wallet, packet.ID)))
	say("  the sender's wallet has %d cents back", must(wallet.Balance(ctx, packet.Sender)))

	packet.ID, packet.Cents = "stingy", 4
	say("4 cents in 5 shares: %v", room.Send(ctx, packet))
}
