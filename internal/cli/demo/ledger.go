package demo

import "fmt"

// A ledger records a sale from the outside, from the sellers' reports.
type ledger struct {
	selling  map[int]bool // the sellers between reserving and selling
	sales    map[int]int  // by ticket
	total    int
	overlaps int
}

func newLedger() *ledger { return &ledger{selling: map[int]bool{}, sales: map[int]int{}} }

func (l *ledger) reserve(seller int) {
	if len(l.selling) > 0 {
		l.overlaps++
	}
	l.selling[seller] = true
}

func (l *ledger) abandon(seller int) { delete(l.selling, seller) }

// sell returns how often the ticket has now been sold.
func (l *ledger) sell(seller, ticket int) int {
	delete(l.selling, seller)
	l.total++
	l.sales[ticket]++
	return l.sales[ticket]
}

// audit returns an error unless the sellers took turns and sold each ticket once.
func (l *ledger) audit() error {
	for ticket := 1; ticket <= tickets; ticket++ {
		if l.sales[ticket] != 1 {
			return fmt.Errorf("ticket %d was sold %d times", ticket, l.sales[ticket])
		}
	}
	if l.overlaps > 0 {
		return fmt.Errorf("two sellers were at work at once, %d times", l.overlaps)
	}
	return nil
}
