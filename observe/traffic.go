package observe

// Traffic is what a node's clients have done, since its start or the last CONFIG RESETSTAT.
type Traffic struct {
	Clients, MaxClients              int
	Connections, RejectedConnections int64
	InputLimitDrops                  int64
	OutputLimitDrops                 int64
	InputBytes, OutputBytes          int64
	UncertainWrites                  int64
	CommandsPerSecond                int64

	Commands map[string]*Command // those that have been used, by name
	Errors   map[string]int64    // by code, which a script can invent
	SlowLog  *SlowLog
}
