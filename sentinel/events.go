package sentinel

import (
	"fmt"
	"net"
	"strconv"
)

const switchChannel = "+switch-master"

// Event is a message on one of Sentinel's channels.
type Event struct {
	Channel string

	name            string
	subject, master instance
	remark          string
}

// Message returns the event's text, with the addresses that suit a client.
func (e Event) Message(c Client) string {
	where := func(i instance) string { return fmt.Sprint(c.Host(i.Member), " ", i.port(c)) }
	switch {
	case e.Channel == switchChannel:
		return fmt.Sprintf("%s %s %s", e.name, where(e.subject), where(e.master))
	case e.subject.role == asMaster:
		return fmt.Sprintf("master %s %s%s", e.name, where(e.subject), e.remark)
	default:
		return fmt.Sprintf("%s %s %s @ %s %s", e.subject.role, e.subject.name(c), where(e.subject), e.name, where(e.master))
	}
}

// name returns what a replica or another Sentinel is called.
func (i instance) name(c Client) string {
	if i.role == asSentinel {
		return string(i.ID)
	}
	return net.JoinHostPort(c.Host(i.Member), strconv.Itoa(i.port(c)))
}

// changes returns the events that lead from one view to the next.
func changes(from, to *view) (events []Event) {
	if from.route == nil || to.route == nil {
		return nil
	}
	add := func(channel string, subject instance) {
		events = append(events, Event{Channel: channel, subject: subject, master: to.master})
	}
	toggle := func(state string, subject instance, was, is bool) {
		if is && !was {
			add("+"+state, subject)
		} else if was && !is {
			add("-"+state, subject)
		}
	}
	giveUp := func(master instance) {
		add("+odown", master)
		events[len(events)-1].remark = fmt.Sprintf(" #quorum %d/%[1]d", to.quorum())
	}
	compare := func(before, after []instance) {
		for _, i := range after {
			previous, isKnown := find(before, i)
			if !isKnown {
				add("+"+string(i.role), i)
			}
			toggle("sdown", i, previous.isDown(), i.isDown())
		}
	}

	if from.master.isSameAs(to.master) {
		toggle("sdown", to.master, from.master.isDown(), to.master.isDown())
		if to.isObjectivelyDown && !from.isObjectivelyDown {
			giveUp(to.master)
		} else {
			toggle("odown", to.master, from.isObjectivelyDown, to.isObjectivelyDown)
		}
		compare(from.replicas, to.replicas)
	} else {
		if from.master.isDown() && !from.isObjectivelyDown { // the election was over before this node saw it begin
			giveUp(from.master)
		}
		add(switchChannel, from.master)
		compare(nil, to.replicas) // all are the new master's now
	}
	compare(from.sentinels, to.sentinels)
	return events
}
