package gateway

import (
	"os"
	"strconv"
)

var busyX, _ = strconv.Atoi(os.Getenv("BUSYX"))
