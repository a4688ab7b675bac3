package store

import (
	"fmt"
	"maps"
	"math"
	"testing"

	"flotilla/internal/testseed"
)

func TestBiggestAndTotalTTLFollowEveryChange(t *testing.T) {
	random, k := testseed.Random(t), New(1)
	defer k.Close()
	const nowUnixMs, limitBytes = 1 << 40, 10 << 10
	db, text := k.DB(0), make([]byte, 4*limitBytes)
	pick := func() Entry { return db.Find(MakeKey(fmt.Append(nil, random.IntN(30)))) }
	for range 2000 {
		switch e := pick(); random.IntN(12) {
		case 0:
			e.Delete()
		case 1:
			e.MoveFrom(new(pick()))
		case 2:
			db.DropSlot(e.Key().Slot)
			for k.Maintain() {
			}
		default:
			e.SetString(text[:random.IntN(len(text))], []int64{NoExpiry, KeepExpiry, nowUnixMs + random.Int64N(1<<36)}[random.IntN(3)])
		}
		want, got, wantTTL := map[string]int64{}, map[string]int64{}, 0.0
		for e := range db.All() {
			if length := (&String{e}).Len(); length > limitBytes {
				want[string(e.Key().Name)] = int64(length)
			}
			if e.ExpiresAt() != NoExpiry {
				wantTTL += float64(e.ExpiresAt() - nowUnixMs)
			}
		}
		db.Biggest(SizeLimits{limitBytes, math.MaxInt64, math.MaxInt64}, 100, func(e Entry, size ValueSize) { got[string(e.Key().Name)] = size.Bytes })
		if !maps.Equal(got, want) || db.TotalTTL(nowUnixMs) != wantTTL {
			t.Fatalf("got %v and a TTL of %v, want %v and %v", got, db.TotalTTL(nowUnixMs), want, wantTTL)
		}
	}
}
