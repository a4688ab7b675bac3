package migrate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"flotilla/disk"
	"flotilla/rdb"
)

// Exported describes the file that Export wrote.
type Exported struct {
	File      string      `json:"file"`
	Bytes     int64       `json:"bytes"`
	Version   rdb.Version `json:"rdb_version"`
	Keys      int64       `json:"keys"`
	Libraries int         `json:"function_libraries"`
}

// Export writes all the keys and functions to a new RDB file, at the lowest version that holds them.
// If that is one that Valkey does not read, forValkey chooses Valkey's own instead.
func (c *Cluster) Export(ctx context.Context, path string, forValkey bool) (Exported, error) {
	result, dir := Exported{File: path, Version: rdb.Redis50}, filepath.Dir(path)
	if err := checkAbsent(path); err != nil {
		return result, err
	}
	images, err := c.takeImages(ctx, func(name string) (*input, error) { return newSpool(dir, name) })
	inputs := inputsOf(images)
	defer closeAll(inputs)
	if err != nil {
		return result, err
	}
	libraries, err := c.awaitLibraries(ctx)
	if err != nil {
		return result, err
	}
	if result.Libraries = len(libraries); len(libraries) > 0 {
		result.Version = rdb.Redis70
	}
	c.report.Begin("checking", totalBytes(inputs))
	for _, in := range inputs {
		keys, version, err := c.survey(ctx, in)
		if err != nil {
			return result, err
		}
		result.Keys, result.Version = result.Keys+keys, max(result.Version, version)
	}
	if forValkey && result.Version > rdb.Redis72 {
		result.Version = rdb.Valkey9
	}

	file, err := os.CreateTemp(dir, partialPrefix)
	if err != nil {
		return result, err
	}
	merged := &input{file: file}
	defer merged.discard()
	c.report.Begin("writing", totalBytes(inputs))
	out := rdb.NewWriter(file, result.Version)
	out.WriteHead(nil, libraries)
	for _, in := range inputs {
		err := in.each(ctx, c.report, func(record *rdb.Record) error {
			if record.Kind != rdb.Key {
				return nil
			}
			return out.Write(record)
		})
		if err != nil {
			return result, err
		}
	}
	if err := errors.Join(out.Close(), file.Sync()); err != nil {
		return result, err
	}
	result.Bytes = totalBytes([]*input{merged})
	if err := checkAbsent(path); err != nil { // still
		return result, err
	}
	return result, disk.Publish(disk.OS{}, file.Name(), path)
}

func checkAbsent(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s already exists, and is left as it is", path)
	}
	return nil
}
