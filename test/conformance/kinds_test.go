package conformance

import "github.com/redlatch/redlatch"

// name is the lock that every kind takes, whatever else it does.
const name = "x"

// full is the weight of a hold that leaves room for no other.
const full = 60

// A kind is a Locker to test, and one that conflicts with it.
type kind struct {
	name                string
	subject, rival      func(*redlatch.Client) redlatch.Locker
	weight, rivalWeight int64
	counted             bool // a nested call takes more permits instead of re-entering
	needsQueue          bool // a quorum refuses it
}

var kinds = []kind{
	{name: "Mutex", subject: mutex(), rival: mutex(), weight: full, rivalWeight: full},
	{name: "Fair", subject: mutex(redlatch.Fair()), rival: mutex(redlatch.Fair()), weight: full, rivalWeight: full, needsQueue: true},
	{name: "Fenced", subject: mutex(redlatch.Fenced()), rival: mutex(redlatch.Fenced()), weight: full, rivalWeight: full},
	{name: "Reader", subject: reader, rival: writer, weight: 1, rivalWeight: full},
	{name: "Writer", subject: writer, rival: reader, weight: full, rivalWeight: 1},
	{name: "Semaphore", subject: semaphore, rival: permits(5), weight: full / 5, rivalWeight: full, counted: true, needsQueue: true},
	{name: "Permits", subject: permits(2), rival: permits(4), weight: 2 * full / 5, rivalWeight: 4 * full / 5, counted: true, needsQueue: true},
	{name: "Upgradeable", subject: upgradeable, rival: writer, weight: full/2 + 1, rivalWeight: full},
	{name: "Labelled", subject: mutex(redlatch.Label("a, b|c")), rival: mutex(), weight: full, rivalWeight: full},
	{name: "All", subject: all, rival: allReversed, weight: full, rivalWeight: full},
}

func mutex(opts ...redlatch.Option) func(*redlatch.Client) redlatch.Locker {
	return func(c *redlatch.Client) redlatch.Locker { return c.Mutex(name, opts...) }
}

func reader(c *redlatch.Client) redlatch.Locker      { return c.RWMutex(name).Reader() }
func writer(c *redlatch.Client) redlatch.Locker      { return c.RWMutex(name).Writer() }
func upgradeable(c *redlatch.Client) redlatch.Locker { return c.RWMutex(name).Upgradeable() }
func semaphore(c *redlatch.Client) redlatch.Locker   { return c.Semaphore(name, 5) }

func permits(n int) func(*redlatch.Client) redlatch.Locker {
	return func(c *redlatch.Client) redlatch.Locker { return c.Semaphore(name, 5).Permits(n) }
}

func all(c *redlatch.Client) redlatch.Locker {
	return redlatch.All(c.Mutex(name), c.RWMutex("y").Writer())
}

func allReversed(c *redlatch.Client) redlatch.Locker {
	return redlatch.All(c.RWMutex("y").Writer(), c.Mutex(name))
}
