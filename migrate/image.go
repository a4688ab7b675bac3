package migrate

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"flotilla/cluster"
	"flotilla/psync"
	"flotilla/rdb"
	"flotilla/slots"
)

// image is one shard at one instant, and the slots for which it stands.
type image struct {
	*input
	shard   cluster.ShardID
	ranges  slots.Ranges
	takenAt time.Time
}

// takeImages fetches the shards' images, all at once, into files that create makes. Together they stand for each slot exactly once:
// one that two shards had in turn counts for the first, and one that was between shards is fetched again.
func (c *Cluster) takeImages(ctx context.Context, create func(name string) (*input, error)) (images []image, err error) {
	c.report.Begin("receiving", 0)
	missing := slots.Ranges{slots.Every}
	fetchSome := func() error {
		r, err := c.refresh(ctx)
		if err != nil {
			return err
		}
		wanted := slices.DeleteFunc(slices.Clone(r.Shards), func(s cluster.DirectoryEntry) bool { return len(common(s.Slots, missing)) == 0 })
		taken, failures, before := make([]image, len(wanted)), make([]error, len(wanted)), len(images)
		_ = forEach(ctx, wanted, func(ctx context.Context, i int, s cluster.DirectoryEntry) error {
			taken[i].shard, taken[i].ranges = s.ID, common(s.Slots, missing)
			if taken[i].input, failures[i] = create(fmt.Sprintf("shard %d", s.ID)); failures[i] == nil {
				failures[i] = c.takeImage(ctx, r, &taken[i])
			}
			return nil // the others are worth finishing
		})
		for i, one := range taken {
			if one.ranges = common(one.ranges, missing); failures[i] == nil && len(one.ranges) > 0 {
				one.slots, one.skipsFunctions = new(one.ranges.Set()), true
				images, missing = append(images, one), missing.Without(one.ranges...)
			} else if one.input != nil {
				one.discard()
			}
			if failures[i] != nil && (err == nil || !isPassing(failures[i])) {
				err = fmt.Errorf("shard %d: %w", one.shard, failures[i])
			}
		}
		if err == nil {
			err = notYet(fmt.Sprintf("no shard serves slots %v", missing))
		}
		if len(images) > before && isPassing(err) {
			return nil
		}
		return err
	}
	for err == nil && len(missing) > 0 { // however long that takes, as long as it gets further
		err = persist(ctx, fetchSome)
	}
	return images, err
}

func common(a, b slots.Ranges) slots.Ranges { return a.Without(a.Without(b...)...) }

func (in *input) discard() {
	in.file.Close()
	_ = os.Remove(in.file.Name()) // a spool has no name any more
}

// keyIn returns the name of a key in one of some slots.
func keyIn(ranges slots.Ranges) string {
	for wanted, n := ranges.Set(), 0; ; n++ {
		if name := strconv.Itoa(n); wanted.Has(slots.Of([]byte(name))) {
			return name
		}
	}
}

// takeImage replaces the image's ranges, which are those that it is wanted for, with those that it has.
func (c *Cluster) takeImage(ctx context.Context, r *routes, into *image) error {
	addr, err := r.leaderOf(into.shard)
	if err != nil {
		return err
	}
	// A read proves that the node still leads, and so has every write that has been acknowledged.
	if err := c.at(addr).Exists(ctx, keyIn(into.ranges)).Err(); err != nil {
		return err
	}
	options := c.replicaOf(addr)
	options.Shard, options.RDBOnly = new(int(into.shard)), true
	link, err := psync.Dial(ctx, options)
	if err != nil {
		return err
	}
	defer link.Close()
	into.takenAt = time.Now()
	if err := into.download(ctx, link, c.report); err != nil {
		return err
	}
	aux, err := into.aux()
	if err != nil {
		return err
	}
	var ownership struct {
		Owned slots.Ranges `json:"owned"`
	}
	if err := json.Unmarshal([]byte(aux["flotilla-ownership"]), &ownership); err != nil {
		return fmt.Errorf("its image does not say which slots it has: %w", err)
	}
	into.ranges = ownership.Owned
	return nil
}

func inputsOf(images []image) (inputs []*input) {
	for _, one := range images {
		inputs = append(inputs, one.input)
	}
	return inputs
}

// survey reads an image through, and returns its number of keys and the lowest version that holds them.
func (c *Cluster) survey(ctx context.Context, in *input) (keys int64, version rdb.Version, err error) {
	version = rdb.Redis50
	err = in.each(ctx, c.report, func(record *rdb.Record) error {
		if record.Kind == rdb.Key {
			keys, version = keys+1, max(version, record.Version())
		}
		return nil
	})
	return keys, version, err
}

func (c *Cluster) awaitLibraries(ctx context.Context) (libraries [][]byte, err error) {
	err = persist(ctx, func() error {
		libraries, err = c.libraries(ctx)
		return err
	})
	return libraries, err
}
