package script

import (
	"math"
	"slices"
	"strconv"

	lua "github.com/yuin/gopher-lua"

	"flotilla/command"
	"flotilla/resp"
	"flotilla/script/lua51"
)

// callOrThrow is redis.call.
func (in *Interpreter) callOrThrow(L *lua.LState) int {
	if failure := in.execute(L); failure != "" {
		throw(failure)
	}
	return in.returnReply(L)
}

// callOrReport is redis.pcall.
func (in *Interpreter) callOrReport(L *lua.LState) int {
	if failure := in.execute(L); failure != "" {
		return lua51.Return(L, errorTable(failure))
	}
	return in.returnReply(L)
}

// execute runs the command on L's stack, and returns its error, if any.
func (in *Interpreter) execute(L *lua.LState) (failure string) {
	if refusal := in.prepare(L); refusal != "" {
		return refusal
	}
	if refusal := in.refusal(); refusal != "" {
		in.host.Refused(&in.request, refusal)
		return refusal
	}
	if in.request.Spec.Flags&command.Write != 0 && !in.wrote && !in.beginWriting() {
		return "ERR " + killed
	}
	reply := &in.commandReply
	reply.Buf, in.calling = reply.Buf[:0], true
	in.host.Call(&in.request, reply)
	if in.calling = false; reply.Buf[0] == '-' {
		return string(reply.Buf[1 : len(reply.Buf)-len("\r\n")])
	}
	return ""
}

func (in *Interpreter) returnReply(L *lua.LState) int {
	reply := in.commandReply.Buf
	// A table costs more than finding out that nobody wants it.
	if isScalar := reply[0] == ':' || reply[0] == '$'; !isScalar && lua51.ResultsUnused(L) {
		return 0
	}
	lua51.Reserve(L, min(len(reply), lua51.MaxStringBytes))
	reader := replyReader{L, reply}
	return lua51.Return(L, reader.value())
}

// prepare makes in.request from the values on L's stack.
func (in *Interpreter) prepare(L *lua.LState) (refusal string) {
	if in.loading != nil {
		return "ERR Commands cannot be called while a library is loading"
	}
	count := L.GetTop()
	if count == 0 {
		return "ERR Please specify at least one argument for this redis lib call"
	}
	const maxNumberBytes = 32
	sizeBytes := 0
	for i := range count {
		switch arg := L.Get(i + 1).(type) {
		case lua.LString:
			sizeBytes += len(arg)
		case lua.LNumber:
			sizeBytes += maxNumberBytes
		default:
			return "ERR Lua redis lib command arguments must be strings or integers"
		}
	}
	lua51.Checkpoint(L, 0)
	lua51.Reserve(L, sizeBytes)
	in.args, in.argBytes = in.args[:0], slices.Grow(in.argBytes[:0], sizeBytes)
	for i := range count {
		start := len(in.argBytes)
		in.argBytes = appendArgument(in.argBytes, L.Get(i+1))
		in.args = append(in.args, slices.Clip(in.argBytes[start:]))
	}
	in.host.Prepare(&in.request, in.args)
	return ""
}

// appendArgument gives a number all of its digits, where tostring gives 14.
func appendArgument(buf []byte, arg lua.LValue) []byte {
	if text, ok := arg.(lua.LString); ok {
		return append(buf, text...)
	}
	number := float64(arg.(lua.LNumber))
	if math.Abs(number) <= math.MaxInt64/2 && number == math.Trunc(number) {
		return strconv.AppendInt(buf, int64(number), 10)
	}
	return resp.AppendFloat(buf, number)
}

// NotAllowed refuses a command that scripts may not call.
const NotAllowed = "ERR This Redis command is not allowed from script"

// refusal checks in.request.
func (in *Interpreter) refusal() string {
	request, call := &in.request, &in.call
	switch spec := request.Spec; {
	case spec == nil || !spec.Exists(false):
		return "ERR Unknown Redis command called from script"
	case !spec.Accepts(len(request.Args)):
		return "ERR Wrong number of args calling Redis command from script"
	case spec.Flags&command.NoScript != 0 && !call.AllowNoScript:
		return NotAllowed
	case call.ReadOnly && spec.Flags&(command.Write|command.MayReplicate) != 0:
		return "ERR Write commands are not allowed from read-only scripts."
	case call.clustered && request.CrossSlot:
		return "ERR Command '" + spec.Name + "' in script attempted to access keys that don't hash to the same slot"
	}
	if refusal := in.host.Refusal(request, in.wrote); refusal != "" {
		return refusal
	}
	if call.clustered && request.Keys > 0 && call.Flags&(Undeclared|AllowCrossSlotKeys) == 0 {
		if in.slot != noSlot && in.slot != request.Key.Slot {
			return "ERR Script attempted to access keys that do not hash to the same slot"
		}
		in.slot = request.Key.Slot
	}
	return ""
}

// checkPermission is redis.acl_check_cmd.
func (api api) checkPermission(L *lua.LState) int {
	if refusal := api.prepare(L); refusal != "" {
		throw(refusal)
	}
	if api.request.Spec == nil {
		throw("ERR Invalid command passed to " + api.name + ".acl_check_cmd()")
	}
	if !api.request.Spec.Accepts(len(api.args)) {
		throw("ERR Wrong number of args for " + api.name + ".acl_check_cmd()")
	}
	return lua51.Return(L, lua.LBool(api.host.Permits(&api.request)))
}
