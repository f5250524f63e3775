package redlatchvalkey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch/internal/driver"
)

const (
	slotCount = 16384
	// reloadEvery is the least time between two readings of the slot map.
	reloadEvery = 100 * time.Millisecond
	// askNextAfter is how long one node may be silent about the slots before another is asked too.
	askNextAfter = 200 * time.Millisecond
)

// A cluster keeps a slot map of its own, since valkey-go does not say which node has a key.
type cluster struct {
	client valkey.Client
	slots  atomic.Pointer[[]slotRange]

	// loading is held while the map is read, and guards what follows it.
	loading  sync.Mutex
	loadedAt time.Time
	nodes    map[string]*node // by address

	reloading atomic.Bool
}

type slotRange struct {
	first, last int64
	addr        string
	node        *node // nil if valkey-go does not know the address yet
}

func (r slotRange) has(slot int64) bool { return r.first <= slot && slot <= r.last }

func newCluster(client valkey.Client) *cluster {
	return &cluster{client: client, nodes: make(map[string]*node)}
}

func (c *cluster) Name() string  { return addresses(c.client) }
func (*cluster) Clustered() bool { return true }

func (c *cluster) Reload() {
	underWay := c.reloading.Swap(true)
	if !underWay {
		go func() {
			defer c.reloading.Store(false)
			_, _ = c.load() // Whoever meets the old map next asks for another.
		}()
	}
}

func (c *cluster) slotMap() ([]slotRange, error) {
	if slots := c.slots.Load(); slots != nil {
		return *slots, nil
	}
	return c.load()
}

func (c *cluster) Primary(ctx context.Context, key string) (driver.Node, error) {
	slots, err := c.slotMap()
	if err != nil {
		return nil, err
	}
	slot := c.slotOf(key)
	var other *node
	for _, r := range slots {
		if r.has(slot) && r.node != nil {
			return r.node, nil
		}
		other = cmp.Or(other, r.node)
	}
	reached := follow(ctx, c.client, key)
	c.Reload()
	if reached && other != nil {
		// valkey-go lists a promoted replica that it did not know only a while after it has been redirected
		// there. Until then another node answers with MOVED, on which the call is tried again.
		return other, nil
	}
	return nil, fmt.Errorf("no node of the cluster is known to serve slot %d", slot)
}

// keyIn returns some key whose slot is in r.
func (c *cluster) keyIn(r slotRange) string {
	for i := 0; ; i++ {
		if key := strconv.Itoa(i); r.has(c.slotOf(key)) {
			return key
		}
	}
}

func (c *cluster) slotOf(key string) int64 {
	probe := c.client.B().Exists().Key(key).Build()
	return int64(probe.Slot())
}

func (c *cluster) Primaries(ctx context.Context) ([]driver.Node, error) {
	for {
		slots, err := c.load()
		unknown := slices.IndexFunc(slots, func(r slotRange) bool { return r.node == nil })
		if unknown < 0 {
			return nodesOf(slots), err
		}
		// If valkey-go reaches the node, it will soon list it.
		reached := follow(ctx, c.client, c.keyIn(slots[unknown]))
		if !reached {
			return nil, fmt.Errorf("the client does not know the cluster's node %s yet", slots[unknown].addr)
		}
	}
}

func nodesOf(slots []slotRange) (all []driver.Node) {
	for _, r := range slots {
		if !slices.Contains(all, driver.Node(r.node)) {
			all = append(all, r.node)
		}
	}
	return all
}

func (c *cluster) load() ([]slotRange, error) {
	c.loading.Lock()
	defer c.loading.Unlock()
	time.Sleep(time.Until(c.loadedAt.Add(reloadEvery)))
	defer func() { c.loadedAt = time.Now() }()

	clients := c.client.Nodes()
	slots, err := askAny(clients)
	if err != nil {
		follow(context.Background(), c.client, "0") // Its failure has valkey-go go back to the first addresses.
		return nil, err
	}
	for i, r := range slots {
		client := clients[r.addr]
		if client == nil {
			continue
		}
		if c.nodes[r.addr] == nil {
			c.nodes[r.addr] = newNode(client, c)
		}
		slots[i].node = c.nodes[r.addr]
		slots[i].node.current.Store(&client)
	}
	c.slots.Store(&slots)
	return slots, nil
}

// askAny returns the first slot map that one of the nodes gives.
func askAny(clients map[string]valkey.Client) ([]slotRange, error) {
	ctx, cancel := context.WithTimeout(context.Background(), silence)
	defer cancel()
	type answer struct {
		slots []slotRange
		err   error
	}
	answers, unanswered := make(chan answer, len(clients)), 0
	last := answer{err: errors.New("the client knows no node of the cluster")}
	await := func(patience <-chan time.Time) {
		select {
		case last = <-answers:
			unanswered--
		case <-patience:
		}
	}
	for addr, client := range clients {
		go func() {
			slots, err := readSlots(ctx, addr, client)
			answers <- answer{slots, err}
		}()
		unanswered++
		await(time.After(askNextAfter))
		if last.err == nil {
			return last.slots, nil
		}
	}
	for unanswered > 0 && last.err != nil {
		await(nil)
	}
	return last.slots, last.err
}

func readSlots(ctx context.Context, addr string, client valkey.Client) (slots []slotRange, err error) {
	asked := driver.NewCommand("cluster", "slots")
	newNode(client, nil).Exchange(ctx, asked)
	if asked.Err != nil {
		return nil, asked.Err
	}
	ranges, _ := asked.Value.([]any)
	for _, item := range ranges {
		fields, _ := item.([]any)
		if len(fields) < 3 {
			continue
		}
		first, _ := fields[0].(int64)
		last, _ := fields[1].(int64)
		if primary, _ := fields[2].([]any); len(primary) >= 2 && 0 <= first && first <= last && last < slotCount {
			host, _ := primary[0].(string)
			port, _ := primary[1].(int64)
			if host == "" { // That stands for the host that was asked.
				host, _, _ = net.SplitHostPort(addr)
			}
			slots = append(slots, slotRange{first: first, last: last, addr: net.JoinHostPort(host, strconv.FormatInt(port, 10))})
		}
	}
	return slots, nil
}
