package examples

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"flotilla/examples/bigkeys"
)

func (s scene) keysWithPrefix(prefix string) (keys []string) {
	s.ok(bigkeys.ScanPrefix(s.ctx, s.client, prefix, func(key string) { keys = append(keys, key) }))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func TestBlob(t *testing.T) {
	onEveryShape(t, func(s scene) {
		blob := bigkeys.Blob{Client: s.resending(), Name: s.name, TTL: time.Hour}
		chunkPrefix := func() string {
			version, _, _ := strings.Cut(s.client.Get(s.ctx, "blob:"+s.name).Val(), ":")
			return "chunk:" + version
		}
		s.fails(errorOf(blob.Get(s.ctx)), bigkeys.ErrNotFound)
		s.ok(blob.Put(s.ctx, make([]byte, 1<<20)))
		first := chunkPrefix()
		s.equal(len(s.keysWithPrefix(first)), 1)

		values := make([][]byte, 4)
		for i := range values {
			values[i] = make([]byte, 150_000)
			rand.Read(values[i])
		}
		together(len(values), func(i int) {
			s.ok(blob.Put(s.ctx, values[i]))
			got, err := blob.Get(s.ctx)
			s.wants(true)(slices.ContainsFunc(values, func(value []byte) bool { return bytes.Equal(value, got) }), err)
		})
		s.equal(len(s.keysWithPrefix(first)), 0)
		s.equal(len(s.keysWithPrefix(chunkPrefix())), 3)
		s.ok(s.client.Del(s.ctx, chunkPrefix()+":1").Err())
		s.fails(errorOf(blob.Get(s.ctx)), bigkeys.ErrNotFound)
	})
}

func TestHotPages(t *testing.T) {
	onEveryShape(t, func(s scene) {
		var loaded []int
		pages := bigkeys.Pages[int]{Client: s.client, Name: s.name, Hot: 2, TTL: time.Hour,
			Load: func(_ context.Context, page int) ([]int, error) {
				loaded = append(loaded, page)
				return []int{page}, nil
			}}
		for i := range 9 {
			if i == 6 {
				s.ok(pages.Invalidate(s.ctx))
			}
			s.wants([]int{i % 3})(pages.Get(s.ctx, i%3))
		}
		s.equal(loaded, []int{0, 1, 2, 2, 0, 1, 2})
		s.refused(errorOf(pages.Get(s.ctx, -1)))
	})
}

func TestHotKeyCopiesAgree(t *testing.T) {
	onEveryShape(t, func(s scene) {
		hot := bigkeys.HotKey{Client: s.resending(), Name: s.name, Copies: 8}
		s.fails(errorOf(hot.Get(s.ctx)), bigkeys.ErrNotFound)
		together(12, func(version int) { s.ok(hot.Set(s.ctx, uint32(version), fmt.Sprint("value ", version))) })
		s.wants("value 11")(hot.Get(s.ctx))
		for n := range hot.Copies {
			s.wants("value 11")(s.client.HGet(s.ctx, fmt.Sprintf("{copy:%d:%s}", n, s.name), "value").Result())
		}
	})
}

func TestScanTakesThePrefixLiterally(t *testing.T) {
	onEveryShape(t, func(s scene) {
		prefix := s.name + `[a]*?\`
		var want []string
		pipe := s.client.Pipeline()
		for i := range 50 {
			want = append(want, fmt.Sprintf("%s%02d", prefix, i))
			pipe.Set(s.ctx, want[i], "", 0)
			pipe.Set(s.ctx, fmt.Sprint(s.name, "abc*", i), "", 0)
		}
		s.ok(errorOf(pipe.Exec(s.ctx)))
		s.equal(s.keysWithPrefix(prefix), want)
	})
}
