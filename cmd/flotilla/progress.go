package main

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// stages shows a progress bar on stderr for each stage of some work. It is a migrate.Reporter.
type stages struct {
	title atomic.Pointer[string]

	mu                    sync.Mutex // a leaf
	progress              *mpb.Progress
	bar                   *mpb.Bar // nil outside a stage
	totalBytes, doneBytes int64
}

func (s *stages) Begin(title string, sizeBytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hideLocked()
	s.Show(title)
	s.totalBytes, s.doneBytes = sizeBytes, 0
	s.drawLocked()
}

func (s *stages) Advance(doneBytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.doneBytes += doneBytes; s.bar != nil {
		s.bar.SetCurrent(s.doneBytes)
	}
}

func (s *stages) Show(state string) { s.title.Store(&state) }

// Say takes the bar down meanwhile, because mpb prints nothing where it draws no bars.
func (s *stages) Say(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bar != nil {
		s.hideLocked()
		defer s.drawLocked()
	}
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

func (s *stages) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hideLocked()
}

func (s *stages) drawLocked() {
	var filler mpb.BarFillerBuilder = mpb.BarStyle()
	amount := decor.CountersKibiByte("% .1f of % .1f")
	if s.totalBytes == 0 {
		filler, amount = mpb.NopStyle(), decor.Any(func(now decor.Statistics) string {
			if now.Current == 0 {
				return ""
			}
			return bytes(now.Current)
		})
	}
	s.progress = mpb.New(mpb.WithOutput(os.Stderr), mpb.WithWidth(40))
	s.bar = s.progress.New(0, filler, mpb.PrependDecorators(decor.Any(func(decor.Statistics) string { return *s.title.Load() })), mpb.AppendDecorators(amount))
	s.bar.SetTotal(s.totalBytes, false)
	s.bar.SetCurrent(s.doneBytes)
}

func (s *stages) hideLocked() {
	if s.bar != nil {
		s.bar.Abort(true)
		s.progress.Wait()
		s.bar = nil
	}
}
