package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// procField returns what follows "name:" in a file of Linux's /proc, or nothing.
func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if label, value, _ := strings.Cut(line, ":"); strings.TrimSpace(label) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// outputOf returns what a program prints, or nothing.
func outputOf(program string, args ...string) string {
	text, _ := exec.Command(program, args...).Output()
	return strings.TrimSpace(string(text))
}

func residentBytes(pid int) (int64, error) {
	var kilobytes string
	if runtime.GOOS == "linux" {
		kilobytes = strings.TrimSuffix(procField(fmt.Sprintf("/proc/%d/status", pid), "VmRSS"), " kB")
	} else {
		kilobytes = outputOf("ps", "-o", "rss=", "-p", strconv.Itoa(pid))
	}
	size, err := strconv.ParseInt(kilobytes, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("resident memory of process %d: %w", pid, err)
	}
	return size << 10, nil
}

// processorTime is what the servers and their finished children have used. Linux counts it in hundredths of a second.
func (b *testbed) processorTime() (used time.Duration, err error) {
	for _, node := range b.Nodes {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", node.Pid()))
		if err != nil {
			return 0, err
		}
		const firstTime, lastTime = 11, 14 // among the fields after the program's name
		for _, field := range strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))[firstTime : lastTime+1] {
			ticks, _ := strconv.Atoi(field)
			used += time.Duration(ticks) * 10 * time.Millisecond
		}
	}
	return used, nil
}

// describeMachine includes the time of a sync, which decides the write rows and exposes a temporary directory
// that is only memory.
func describeMachine() (string, error) {
	processor := procField("/proc/cpuinfo", "model name")
	if runtime.GOOS == "darwin" {
		processor = outputOf("sysctl", "-n", "machdep.cpu.brand_string")
	}
	syncSeconds, err := timeSyncs()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%d cores (%s, %s/%s), shared by the servers and the load generator; a 4 KB append and fsync in %s takes %.2f ms.",
		runtime.NumCPU(), processor, runtime.GOOS, runtime.GOARCH, os.TempDir(), syncSeconds.median()*1000), nil
}

func timeSyncs() (seconds samples, err error) {
	file, err := os.CreateTemp("", "flotilla-sync-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	block := make([]byte, 4<<10)
	for range 50 {
		start := time.Now()
		_, err := file.Write(block)
		if err := errors.Join(err, file.Sync()); err != nil {
			return nil, err
		}
		seconds = append(seconds, time.Since(start).Seconds())
	}
	return seconds, nil
}
