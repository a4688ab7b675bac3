package examples

import (
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"flotilla/examples/flashsale"
)

func TestFlashSaleWhileLeadersDie(t *testing.T) {
	const stock, buyers, clicks = 450, 500, 2
	s := newStorm(t)
	sale := flashsale.Sale{Client: s.client, Name: "s"}
	s.until("the opening", func() error { return sale.Open(s.ctx, stock) })
	var items [buyers][clicks]int64
	s.run("{sale:s}", buyers*clicks, func(client redis.UniversalClient, task int) {
		buyer := task / clicks
		s.until("an answer", func() (err error) {
			items[buyer][task%clicks], err = flashsale.Sale{Client: client, Name: "s"}.Buy(s.ctx, strconv.Itoa(buyer))
			if errors.Is(err, flashsale.ErrSoldOut) {
				return nil
			}
			return err
		})
	})

	orders, sold := make(map[string]string), make(map[int64]bool)
	for buyer, got := range items {
		s.equal(got[1], got[0])
		if got[0] >= 1 && got[0] <= stock {
			orders[strconv.Itoa(buyer)], sold[got[0]] = fmt.Sprint(got[0]), true
		}
	}
	s.equal(len(orders), stock)
	s.equal(len(sold), stock)
	s.wants(orders)(s.client.HGetAll(s.ctx, "{sale:s}:orders").Result())
	s.wants(int64(0))(sale.Left(s.ctx))
}

func TestFlashSale(t *testing.T) {
	onEveryShape(t, func(s scene) {
		sale := flashsale.Sale{Client: s.resending(), Name: s.name}
		s.fails(sale.Open(s.ctx, -1), flashsale.ErrInvalid)
		s.fails(errorOf(sale.Buy(s.ctx, "a")), flashsale.ErrNotOpen)
		s.fails(errorOf(sale.Left(s.ctx)), flashsale.ErrNotOpen)
		s.ok(sale.Open(s.ctx, 2))
		s.fails(errorOf(sale.Buy(s.ctx, "")), flashsale.ErrInvalid)
		s.wants(int64(1))(sale.Buy(s.ctx, "a"))
		s.ok(sale.Open(s.ctx, 2))
		s.fails(sale.Open(s.ctx, 3), flashsale.ErrConflict)
		s.wants(int64(2))(sale.Buy(s.ctx, "b"))
		s.fails(errorOf(sale.Buy(s.ctx, "c")), flashsale.ErrSoldOut)
		s.wants(int64(1))(sale.Buy(s.ctx, "a"))
	})
}
