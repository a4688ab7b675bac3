package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"flotilla/acl"
	"flotilla/config"
)

// Roster is the layout's users.
type Roster struct {
	Text      []byte      `json:"text,omitempty"` // as an ACL file
	Revision  uint64      `json:"revision"`       // of Text
	ChangedAt time.Time   `json:"changed_at"`
	History   acl.History `json:"history,omitempty"` // of the nodes' start-up values
}

// declaration is what a node's start-up values said about users when it last brought them into a cluster.
type declaration struct {
	Cluster string    `json:"cluster"`
	Marks   acl.Marks `json:"marks"`
}

// Users are the users in force on a node.
type Users struct {
	*acl.Users
	// IsProvisional says that the node is blank, and has only its own start-up values to go by.
	IsProvisional bool
	// OutdatedSince is when the node's previous users ceased to be the cluster's. A later login is to be checked again.
	OutdatedSince time.Time

	text     []byte
	cluster  string
	revision uint64
}

// ErrNoACLFile refuses LoadUsers and SaveUsers. Its text is Redis's, as far as that is true here.
//
//nolint:staticcheck // It begins with a capital.
var ErrNoACLFile = errors.New("This Redis instance is not configured to use an ACL file. ACL SETUSER stores users with the cluster, so they need no saving.")

func declareUsers(c *config.Config) (*acl.Declared, error) {
	lines, err := c.UserLines()
	if err != nil {
		return nil, err
	}
	return acl.Declare(lines, c.RequirePass, c.AllChannelsByDefault)
}

// editsFor returns the node's start-up values, and those of them that have yet to be brought into a layout.
func (n *Node) editsFor(l *Layout) (_ *acl.Declared, edits []string, isRecorded bool) {
	n.mu.Lock()
	declared, last := n.declared, n.record.Declared
	n.mu.Unlock()
	if last.Cluster != l.Cluster {
		last.Marks = nil
	}
	if last.Marks != nil && maps.Equal(last.Marks, declared.Marks()) {
		return declared, nil, true
	}
	return declared, declared.Edits(last.Marks, l.Users.History), false
}

// usersUnder returns a layout's users with this node's edits. Those hold here at once, even while no layout can be changed.
func (n *Node) usersUnder(l *Layout) (*acl.Users, acl.History) {
	users, _ := n.users.Load().Decode(l.Users.Text) // enactUsers reports the error
	declared, edits, _ := n.editsFor(l)
	if len(edits) == 0 {
		return users, l.Users.History
	}
	return declared.Apply(users, edits), declared.Note(l.Users.History, edits)
}

// enactUsers works out the users in force, and passes them on if they have changed.
func (n *Node) enactUsers() {
	n.usersMu.Lock()
	defer n.usersMu.Unlock()
	l, previous := n.Layout(), n.users.Load()
	next := &Users{IsProvisional: l == nil}
	if l == nil {
		l = &Layout{}
	}
	next.text, next.cluster, next.revision = l.Users.Text, l.Cluster, l.Users.Revision
	if _, edits, _ := n.editsFor(l); len(edits) > 0 {
		users, _ := n.usersUnder(l)
		next.text = users.Encode()
	}
	if next.cluster == previous.cluster && next.revision == previous.revision && next.IsProvisional == previous.IsProvisional &&
		bytes.Equal(next.text, previous.text) {
		return
	}
	if next.cluster == previous.cluster && next.revision <= previous.revision+1 {
		next.OutdatedSince = l.Users.ChangedAt
	}
	var err error
	if next.Users, err = previous.Decode(next.text); err != nil {
		n.logger.Error("a user with rules that this version does not know can do nothing on this node", zap.Error(err))
	}
	if !isGuarded(previous.Users) && n.exposesPeerPort(next.Users) {
		n.logger.Warn(errNoSecret.Error())
	}
	n.users.Store(next)
	n.host.SetUsers(next)
}

var errNoSecret = errors.New("the default user is restricted, but any program on this machine can read the data through the peer port; " +
	"set the same cluster-secret on every node")

func isGuarded(users *acl.Users) bool {
	return !users.Default().IsOpen() || !users.Default().IsUnrestricted()
}

// exposesPeerPort reports whether the peer port is easier to enter than the client port.
func (n *Node) exposesPeerPort(users *acl.Users) bool {
	return isGuarded(users) && n.start.ClusterSecret == "" && n.start.RequirePass == "" && n.needsPeerPort()
}

// replaceUsers is setUsers for a command. It refuses to restrict a default user whom the peer port would let anybody pass by.
func (n *Node) replaceUsers(l *Layout, users *acl.Users, history acl.History) error {
	if before, _ := n.usersUnder(l); !isGuarded(before) && n.exposesPeerPort(users) {
		return errors.New("the default user cannot be restricted while any program on this machine can run commands through the peer port; " +
			"restart every node with the same cluster-secret first")
	}
	return l.setUsers(users, history)
}

// setUsers writes users into a layout that is being changed.
func (l *Layout) setUsers(users *acl.Users, history acl.History) error {
	text := users.Encode()
	if len(text) > config.MaxFileBytes {
		return fmt.Errorf("the cluster's users would take more than %d MB", config.MaxFileBytes>>20)
	}
	if l.Users.History = history; !bytes.Equal(text, l.Users.Text) {
		l.Users.Text, l.Users.Revision, l.Users.ChangedAt = text, l.Users.Revision+1, time.Now()
	}
	return nil
}

// ChangeUsers changes the users on every node. It calls change as Update does. Even a change that alters nothing here goes
// through the metadata group, since this node's layout may be out of date.
func (n *Node) ChangeUsers(change func(*acl.Users) (*acl.Users, error)) error {
	return n.Update(func(l *Layout) (err error) {
		users, history := n.usersUnder(l)
		if users, err = change(users); err != nil {
			return err
		}
		return n.replaceUsers(l, users, history)
	})
}

// bringInUsers makes the edits to this node's start-up values those of the cluster, as soon as that can be done.
func (n *Node) bringInUsers() {
	n.aclFileMu.Lock()
	defer n.aclFileMu.Unlock()
	if _, _, isRecorded := n.editsFor(n.Layout()); isRecorded {
		return
	}
	var declared *acl.Declared
	var edits []string
	var cluster string
	err := n.Update(func(l *Layout) error {
		cluster = l.Cluster
		if declared, edits, _ = n.editsFor(l); len(edits) == 0 {
			return ErrUnchanged
		}
		return l.setUsers(n.usersUnder(l))
	})
	if err != nil || n.recordDeclared(declared, cluster) != nil || len(edits) == 0 {
		return
	}
	const maxShown = 20
	n.logger.Info("changed start-up values now hold for the cluster's users", zap.Strings("changed", edits[:min(len(edits), maxShown)]))
	if declared.Omits(edits) {
		n.logger.Warn("the default user is no longer in the start-up values, and stays as it was; ACL SETUSER default nopass takes its password away")
	}
}

func (n *Node) recordDeclared(declared *acl.Declared, cluster string) error {
	return n.edit(func(r *record) { n.declared, r.Declared = declared, declaration{cluster, declared.Marks()} })
}

func (n *Node) usersLoop() {
	for ticks := time.Tick(contactInterval); n.ctx.Err() == nil; {
		if n.Layout() != nil {
			n.bringInUsers()
		}
		select {
		case <-n.ctx.Done():
		case <-ticks:
		}
	}
}

// LoadUsers replaces the cluster's users with those of this node's aclfile.
func (n *Node) LoadUsers() error {
	if n.start.ACLFile == "" {
		return ErrNoACLFile
	}
	n.aclFileMu.Lock()
	defer n.aclFileMu.Unlock()
	loaded, err := declareUsers(n.start) // as the next start will read it
	if err != nil {
		return err
	}
	var cluster string
	if err := n.Update(func(l *Layout) error {
		users, history := n.usersUnder(l)
		cluster = l.Cluster
		return n.replaceUsers(l, loaded.Replace(users), loaded.NoteUsers(history))
	}); err != nil {
		return err
	}
	return n.recordDeclared(loaded, cluster)
}

// SaveUsers writes the cluster's users to this node's aclfile, if that is in the data directory.
func (n *Node) SaveUsers() error {
	if n.start.ACLFile == "" {
		return ErrNoACLFile
	}
	if !isWithin(n.start.Dir, filepath.Dir(n.start.ACLFile)) {
		return errors.New("aclfile is outside the data directory, and no command writes there. The users are stored with the cluster, so they need no saving.") //nolint:staticcheck // a reply
	}
	n.aclFileMu.Lock()
	defer n.aclFileMu.Unlock()
	var users *acl.Users
	var saved *acl.Declared
	var cluster string
	// The layout is told first, or the next start could take the file for an edit, and undo what has been revoked since.
	if err := n.Update(func(l *Layout) error {
		var history acl.History
		users, history = n.usersUnder(l)
		declared, _, _ := n.editsFor(l)
		saved, cluster = declared.Listing(users.All()), l.Cluster
		return l.setUsers(users, saved.NoteUsers(history))
	}); err != nil {
		return err
	}
	if err := replaceFile(n.fs, n.start.ACLFile, users.Encode()); err != nil {
		return err
	}
	return n.recordDeclared(saved, cluster)
}

// isWithin reports whether dir is root or lies below it, once links have been followed.
func isWithin(root, dir string) bool {
	root, rootErr := filepath.EvalSymlinks(root)
	dir, dirErr := filepath.EvalSymlinks(dir)
	return rootErr == nil && dirErr == nil && strings.HasPrefix(dir+"/", strings.TrimSuffix(root, "/")+"/")
}

// catchUp asks the members for their layouts, since a user may have been revoked while the node was down. It reports whether any other answered.
func (n *Node) catchUp(timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(n.ctx, timeout)
	defer cancel()
	others := without(slices.Clone(n.Layout().Members), n.id)
	return len(others) == 0 || slices.Contains(inParallel(others, func(member NodeID) bool {
		l, err := call[*Layout](ctx, n, member, layoutService, (*Layout)(nil))
		n.noteLayout(l)
		return err == nil
	}), true)
}

// awaitCatchUp keeps asking, which is quicker than gossip once a member can be reached.
func (n *Node) awaitCatchUp() {
	for n.ctx.Err() == nil && !n.catchUp(contactTimeout) {
		time.Sleep(stewardTick)
	}
}
