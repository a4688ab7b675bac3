package e2e

import (
	"bufio"
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestLogsOnATerminalAreForPeople(t *testing.T) {
	t.Parallel()
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	must(t, err)
	terminal := os.NewFile(uintptr(fd), "terminal")
	defer terminal.Close()
	must(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	must(t, err)

	start(t, alone, "--logfile", fmt.Sprint("/dev/pts/", number))
	must(t, terminal.SetReadDeadline(time.Now().Add(patience)))
	line, err := bufio.NewReader(terminal).ReadString('\n')
	must(t, err)
	mentions(t, line, "\tINFO\t")
}
