// Package bigkeys keeps one big or hot key from burdening one shard.
//
//	blob:NAME             VERSION:COUNT, which names the chunks of a big value
//	chunk:VERSION:N       a piece of the compressed value; the pieces spread over the shards
//	{pages:NAME}:N        one of the first pages of a collection, as JSON
//	{copy:N:NAME}         hash: the version and value of one copy of a hot key
package bigkeys

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrNotFound means that a value was never stored, has expired or was evicted.
var ErrNotFound = errors.New("bigkeys: not found")

var errTTL = errors.New("bigkeys: the TTL must be at least 1 ms")

const (
	chunkBytes = 64 << 10
	chunkGrace = time.Minute // chunks are written before their manifest, and must outlast it
)

// A Blob is a big value, compressed and split. A reader gets one whole version, never a mix.
type Blob struct {
	Client redis.UniversalClient
	Name   string
	TTL    time.Duration // also clears away the chunks of a writer that died
}

func (b Blob) key() string { return "blob:" + b.Name }

func chunkKeys(manifest string) (keys []string) {
	version, count, _ := strings.Cut(manifest, ":")
	n, _ := strconv.Atoi(count) // no manifest, no chunks
	for i := range n {
		keys = append(keys, fmt.Sprintf("chunk:%s:%d", version, i))
	}
	return keys
}

// swap is conditional, so that a resent one cannot bring back a version whose chunks a later writer has deleted.
var swap = redis.NewScript(`
local current = redis.call('GET', KEYS[1])
if current and current ~= ARGV[1] then return current == ARGV[2] and 1 or 0 end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
return 1`)

// Put writes the chunks under a new version, switches to it, and deletes the old one.
func (b Blob) Put(ctx context.Context, value []byte) error {
	if b.TTL < time.Millisecond {
		return errTTL
	}
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	if _, err := zip.Write(value); err != nil {
		return err
	}
	if err := zip.Close(); err != nil {
		return err
	}
	chunks := slices.Collect(slices.Chunk(packed.Bytes(), chunkBytes))
	manifest := fmt.Sprintf("%s:%d", rand.Text(), len(chunks))
	pipe := b.Client.Pipeline()
	for i, key := range chunkKeys(manifest) {
		pipe.Set(ctx, key, chunks[i], b.TTL+chunkGrace)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}

	old, err := b.Client.Get(ctx, b.key()).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return err
	}
	current, err := swap.Run(ctx, b.Client, []string{b.key()}, old, manifest, b.TTL.Milliseconds()).Bool()
	if err != nil {
		return err
	}
	garbage := chunkKeys(old)
	if !current { // a concurrent Put counts as the later one
		garbage = append(garbage, chunkKeys(manifest)...)
	}
	for _, key := range garbage {
		pipe.Unlink(ctx, key)
	}
	_, err = pipe.Exec(ctx)
	return err
}

// Get returns the value.
func (b Blob) Get(ctx context.Context) ([]byte, error) {
	for tried := ""; ; {
		manifest, err := b.Client.Get(ctx, b.key()).Result()
		if errors.Is(err, redis.Nil) || err == nil && manifest == tried {
			return nil, ErrNotFound
		} else if err != nil {
			return nil, err
		}
		// A missing chunk means a newer version or, if the manifest is still the same, an eviction.
		if value, err := b.read(ctx, manifest); !errors.Is(err, redis.Nil) {
			return value, err
		}
		tried = manifest
	}
}

func (b Blob) read(ctx context.Context, manifest string) ([]byte, error) {
	pipe := b.Client.Pipeline()
	var chunks []*redis.StringCmd
	for _, key := range chunkKeys(manifest) {
		chunks = append(chunks, pipe.Get(ctx, key))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	for _, chunk := range chunks {
		if err := chunk.Err(); err != nil {
			return nil, err
		}
		packed.WriteString(chunk.Val())
	}
	zip, err := gzip.NewReader(&packed)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(zip)
}
