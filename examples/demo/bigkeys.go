package main

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	"flotilla/examples/bigkeys"
)

func (d demo) bigKeys(ctx context.Context) {
	var report []byte
	for i := range 100_000 {
		report = fmt.Appendf(report, "order %d: %d cents\n", i, i*7919%10_000)
	}
	blob := bigkeys.Blob{Client: d.client, Name: d.name("report"), TTL: time.Hour}
	check(blob.Put(ctx, report))
	say("%d bytes are stored as VERSION:CHUNKS %s, at 64 KB a chunk; read back intact: %t", len(report),
		must(d.client.Get(ctx, "blob:"+blob.Name).Result()), bytes.Equal(must(blob.Get(ctx)), report))

	loads := make(map[int]int)
	pages := bigkeys.Pages[int]{Client: d.client, Name: d.name("comments"), Hot: 2, TTL: time.Hour,
		Load: func(_ context.Context, page int) ([]int, error) {
			loads[page]++
			return []int{2 * page, 2*page + 1}, nil
		}}
	for i := range 30 {
		must(pages.Get(ctx, i%3))
	}
	say("ten reads each of three pages, two of them hot; loads by page: %v", loads)

	hot := bigkeys.HotKey{Client: d.client, Name: d.name("banner"), Copies: 8}
	check(hot.Set(ctx, 1, "sale today"))
	say("one of %d copies says %q; SCAN finds them:", hot.Copies, must(hot.Get(ctx)))
	check(bigkeys.ScanPrefix(ctx, d.client, "{copy:", func(key string) {
		if strings.Contains(key, hot.Name) {
			say("  %s", key)
		}
	}))
}
