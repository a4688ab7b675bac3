package admin

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"runtime/pprof"
	"strconv"
	"time"

	"flotilla/acl"
)

const (
	defaultProfileSeconds = "30"
	maxProfileSeconds     = 300
)

// serveProfile answers as net/http/pprof does. Linking that would have every node sample its allocations for life.
func (*running) serveProfile(_ *acl.User, w http.ResponseWriter, request *http.Request) {
	seconds, err := strconv.Atoi(cmp.Or(request.FormValue("seconds"), defaultProfileSeconds))
	if err != nil || seconds < 1 || seconds > maxProfileSeconds {
		http.Error(w, fmt.Sprintf("seconds must be a whole number from 1 to %d.", maxProfileSeconds), http.StatusBadRequest)
		return
	}
	var profile bytes.Buffer
	if pprof.StartCPUProfile(&profile) != nil {
		http.Error(w, "Another profile is being taken.", http.StatusConflict)
		return
	}
	length := time.Duration(seconds) * time.Second
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(length + writeTimeout)) // fails only if the client has gone
	select {
	case <-time.After(length):
	case <-request.Context().Done():
	}
	pprof.StopCPUProfile()
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = profile.WriteTo(w)
}
