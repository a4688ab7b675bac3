package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// limitBytesPerKey gives the overfilled node 512 MB for 4 Mi keys.
const limitBytesPerKey = 128

// observeOverfill writes ten times maxmemory, in sizes that shift, and notes the peaks as multiples of it.
func observeOverfill(ctx context.Context, bed *testbed) (observation, error) {
	limitBytes, node := bed.keys*limitBytesPerKey, bed.Nodes[0]
	if err := bed.do(ctx, "CONFIG", "SET", "maxmemory", limitBytes, "maxmemory-policy", "allkeys-lru"); err != nil {
		return nil, err
	}
	// Redis refuses a write now and then here, though it has keys that it could evict. Flotilla must not.
	info, err := node.Info(ctx)
	for _, c := range bed.generator.connections {
		c.skipsOOM = info["flotilla_version"] == ""
	}
	bed.generator.shuffle()
	stopMemory := watchPeak(func() (int64, error) { return familyBytes(node.Pid()) })
	stopDisk := watchPeak(func() (int64, error) { return directoryBytes(node.Dir), nil })
	sizes := []int{300, 4000, 1000, 20_000, 2000}
	for i := 0; i < len(sizes) && err == nil; i++ {
		left := 10 * limitBytes / len(sizes) / sizes[i]
		writes := newPipeline(template("SET $key "+strings.Repeat("v", sizes[i])), max(16<<10/sizes[i], 1), "")
		_, err = bed.generator.drive(ctx, writes, forever, func(m *master, limit int) []key {
			keys := m.cycle(min(limit, left))
			left -= len(keys)
			return keys
		})
	}
	memoryBytes, memoryErr := stopMemory()
	diskBytes, diskErr := stopDisk()
	return observation{"memory": memoryBytes / float64(limitBytes), "disk": diskBytes / float64(limitBytes)}, errors.Join(err, memoryErr, diskErr)
}

// familyBytes is the resident memory of a process, and what the children that it has forked do not share with it.
func familyBytes(pid int) (int64, error) {
	sum, err := residentBytes(pid)
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	for child := range strings.FieldsSeq(string(children)) {
		kilobytes, _ := strconv.ParseInt(strings.TrimSuffix(procField("/proc/"+child+"/smaps_rollup", "Private_Dirty"), " kB"), 10, 64)
		sum += kilobytes << 10
	}
	return sum, err
}

// directoryBytes passes over files that vanish meanwhile.
func directoryBytes(dir string) (sum int64) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Lstat(path); err == nil {
			sum += info.Size()
		}
		return nil
	})
	return sum
}

// observeMisses finds the percentage of Zipf reads that miss, under each policy.
func observeMisses(ctx context.Context, bed *testbed) (seen observation, err error) {
	seen = observation{}
	for _, policy := range []string{"allkeys-lru", "allkeys-lfu"} {
		if seen[policy], err = bed.missPercent(ctx, policy); err != nil {
			return nil, err
		}
	}
	return seen, nil
}

// missPercent limits the node to what a tenth of the keys take there, so that being smaller is no advantage. Every
// system gets the same requests. A miss is followed by a write, and every fifth batch is part of a scan of all keys.
func (b *testbed) missPercent(ctx context.Context, policy string) (float64, error) {
	const batchLen, readsPerKey, scanEvery = 250, 6, 5
	client, value := b.connect(), strings.Repeat("v", 200)
	defer client.Close()
	read := func(next func() int) (misses int, err error) {
		names := make([]string, batchLen)
		for i := range names {
			k := makeKey(next())
			names[i] = string(k[:])
		}
		values, err := client.MGet(ctx, names...).Result()
		var pairs []any
		for i := range values {
			if values[i] == nil {
				pairs = append(pairs, names[i], value)
			}
		}
		if len(pairs) > 0 {
			err = client.MSet(ctx, pairs...).Err()
		}
		return len(pairs) / 2, err
	}
	scanned := b.keys / 2
	scan := func() int { scanned++; return scanned % b.keys }

	err := errors.Join(b.do(ctx, "CONFIG", "SET", "maxmemory", 0, "maxmemory-policy", policy), b.do(ctx, "FLUSHALL"))
	for range b.keys / 10 / batchLen {
		_, readErr := read(scan)
		err = errors.Join(err, readErr)
	}
	info, infoErr := b.Nodes[0].Info(ctx)
	err = errors.Join(err, infoErr, b.do(ctx, "CONFIG", "SET", "maxmemory", info["used_memory"]))

	popular, batches, reads, misses := zipf(b.keys), b.keys*readsPerKey/batchLen, 0, 0
	for batch := 0; batch < batches && err == nil; batch++ {
		var missed int
		if batch%scanEvery == 0 {
			_, err = read(scan)
		} else if missed, err = read(popular); batch >= batches/2 { // the first half warms up
			reads, misses = reads+batchLen, misses+missed
		}
	}
	return 100 * float64(misses) / float64(reads), err
}

// zipf returns a source of numbers below count, with the skew that YCSB uses. rand.Zipf needs one above 1.
func zipf(count int) func() int {
	const skew = 0.99
	sums, sum := make([]float64, count), 0.0
	for rank := range sums {
		sum += math.Pow(float64(rank+1), -skew)
		sums[rank] = sum
	}
	random := rand.New(rand.NewPCG(1, 2))
	return func() int {
		rank, _ := slices.BinarySearch(sums, random.Float64()*sum)
		return rank
	}
}

// observeConnections opens a connection for each of the scenario's keys, and leaves it idle after one command.
func observeConnections(ctx context.Context, bed *testbed) (observation, error) {
	node := bed.Nodes[0]
	err := bed.do(ctx, "CONFIG", "SET", "maxclients", bed.keys+2*connectionCount)
	before, residentErr := residentBytes(node.Pid())
	if err = errors.Join(err, residentErr); err != nil {
		return nil, err
	}
	for range bed.keys {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", node.Addr)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		var reply string
		if _, err = io.WriteString(conn, "EXISTS idle\r\n"); err == nil {
			_, err = fmt.Fscanln(conn, &reply)
		}
		if reply != ":0" {
			return nil, fmt.Errorf("the server replied %q: %w", reply, err)
		}
	}
	time.Sleep(3 * idleBeforeReading)
	after, err := residentBytes(node.Pid())
	return observation{"each": float64(after-before) / float64(bed.keys) / 1024}, err
}
