// Package flashsale sells a fixed stock, one item to a buyer. One script takes the item and records its buyer, so
// no item is sold twice or goes missing.
//
//	{sale:NAME}         hash: stock, left
//	{sale:NAME}:orders  hash: buyer → item number
//
// After an error that this package does not name, the outcome is unknown: repeat the call.
package flashsale

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// These errors are final, and mean that nothing was written.
var (
	ErrInvalid  = errors.New("flashsale: a sale needs a stock of 1 to 10^12, and a buyer needs a name")
	ErrConflict = errors.New("flashsale: already opened with another stock")
	ErrNotOpen  = errors.New("flashsale: not open")
	ErrSoldOut  = errors.New("flashsale: sold out")
)

const maxStock = 1e12 // exact in Lua's doubles

// A Sale is the stock of one product.
type Sale struct {
	Client redis.UniversalClient
	Name   string
}

func (s Sale) key() string { return "{sale:" + s.Name + "}" }

var open = redis.NewScript(`
if redis.call('HSETNX', KEYS[1], 'stock', ARGV[1]) == 1 then
  redis.call('HSET', KEYS[1], 'left', ARGV[1])
end
return redis.call('HGET', KEYS[1], 'stock')`)

// Open puts the stock on sale. A repeat does not restock.
func (s Sale) Open(ctx context.Context, stock int64) error {
	if stock < 1 || stock > maxStock {
		return ErrInvalid
	}
	opened, err := open.Run(ctx, s.Client, []string{s.key()}, stock).Int64()
	if err == nil && opened != stock {
		return ErrConflict
	}
	return err
}

var buy = redis.NewScript(`
local item = redis.call('HGET', KEYS[2], ARGV[1])
if item then return item end
local stock, left = unpack(redis.call('HMGET', KEYS[1], 'stock', 'left'))
if not stock then return false end
if left == '0' then return 0 end
item = stock - redis.call('HINCRBY', KEYS[1], 'left', -1)
redis.call('HSET', KEYS[2], ARGV[1], item)
return item`)

// Buy returns the number of the buyer's item, from 1 up. A repeat returns the same number, even once the rest are sold.
func (s Sale) Buy(ctx context.Context, buyer string) (item int64, err error) {
	if buyer == "" {
		return 0, ErrInvalid
	}
	item, err = buy.Run(ctx, s.Client, []string{s.key(), s.key() + ":orders"}, buyer).Int64()
	switch {
	case errors.Is(err, redis.Nil):
		return 0, ErrNotOpen
	case err == nil && item == 0:
		return 0, ErrSoldOut
	}
	return item, err
}

// Left returns the number of unsold items.
func (s Sale) Left(ctx context.Context) (int64, error) {
	left, err := s.Client.HGet(ctx, s.key(), "left").Int64()
	if errors.Is(err, redis.Nil) {
		return 0, ErrNotOpen
	}
	return left, err
}
