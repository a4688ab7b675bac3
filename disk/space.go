package disk

import "golang.org/x/sys/unix"

// Space describes a file system. It is zero if the system does not say.
type Space struct {
	SizeBytes int64 `json:"size_bytes"`
	FreeBytes int64 `json:"free_bytes"` // for a process that is not root's
}

// SpaceAt describes the file system that holds path.
func SpaceAt(path string) Space {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil {
		return Space{}
	}
	blockBytes := uint64(stat.Bsize)
	return Space{SizeBytes: int64(stat.Blocks * blockBytes), FreeBytes: int64(stat.Bavail * blockBytes)}
}
