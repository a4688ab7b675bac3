package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"time"

	"flotilla/rdb"
	"flotilla/store"
)

var importScenarios = []scenario{
	{threeNodes, 5 * million, nil, []row{
		{"import-rate", "`flotilla import` of an RDB file of 5M keys into 3 nodes", floor{figure{observeImport, "rate", "%.0fk keys/s", 300, false}}},
		{"import-memory", "`flotilla import` of 5M keys: its peak resident memory", figure{observeImport, "memory", "%.0f MB", 100, false}},
	}},
}

// floor is a figure whose target is the least that it should be.
type floor struct{ figure }

func (f floor) target() string { return "≥ " + f.format(samples{f.atMost}) }

func (f floor) judge(r results) (string, verdict) {
	if len(r[flotilla]) == 0 {
		return "", ""
	}
	return "", verdictOf(r[flotilla].median() >= f.atMost)
}

// observeImport times the whole command, with the pass that checks the file.
func observeImport(ctx context.Context, bed *testbed) (observation, error) {
	file, err := os.CreateTemp("", "flotilla-bench-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(writeStrings(file, bed.keys), file.Sync(), file.Close()); err != nil {
		return nil, err
	}
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, bed.Nodes[0].CommandLine()[0], "import", file.Name(), "--addr", bed.Nodes[0].Addr)
	cmd.Stdout, cmd.Stderr = &output, &output
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	stop := watchPeak(func() (int64, error) {
		sizeBytes, _ := residentBytes(cmd.Process.Pid) // 0 once it has exited
		return sizeBytes, nil
	})
	err = cmd.Wait()
	elapsed := time.Since(start)
	peakBytes, _ := stop()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, &output)
	}
	held := 0
	for _, node := range bed.Nodes {
		keys, err := node.Do(ctx, "DBSIZE").Int()
		if err != nil {
			return nil, err
		}
		held += keys
	}
	if held != bed.keys {
		return nil, fmt.Errorf("the cluster holds %d keys of the %d imported", held, bed.keys)
	}
	return observation{"rate": float64(bed.keys) / elapsed.Seconds() / 1000, "memory": peakBytes / (1 << 20)}, nil
}

// writeStrings writes keys of 16 bytes with values of 64, in no order of slots.
func writeStrings(file *os.File, keys int) error {
	scratch, out := store.New(1), rdb.NewWriter(file, rdb.Redis72)
	defer scratch.Close()
	value := scratch.Draft()
	for id := range keys {
		name := makeKey(id)
		value.SetString(fmt.Appendf(nil, "%064x", rand.Uint64()), store.NoExpiry)
		if err := out.Write(&rdb.Record{Kind: rdb.Key, Name: name[:], Entry: &value}); err != nil {
			return err
		}
	}
	return out.Close()
}
