package deadlock

import "slices"

// Components returns the strongly connected components of a graph, by Tarjan's algorithm, and the
// index of each node's. The nodes of a component are in the order in which they were reached.
func Components(next [][]int) (groups [][]int, groupOf []int) {
	const unvisited, open = -2, -1
	groupOf = slices.Repeat([]int{unvisited}, len(next))
	var stack []int
	position := make([]int, len(next)) // on the stack, while the node is open

	// visit returns the lowest position on the stack that can be reached from a node.
	var visit func(node int) int
	visit = func(node int) int {
		groupOf[node], position[node] = open, len(stack)
		stack = append(stack, node)
		lowest := position[node]
		for _, other := range next[node] {
			switch groupOf[other] {
			case unvisited:
				lowest = min(lowest, visit(other))
			case open:
				lowest = min(lowest, position[other])
			}
		}
		if lowest == position[node] {
			for _, member := range stack[lowest:] {
				groupOf[member] = len(groups)
			}
			groups = append(groups, slices.Clone(stack[lowest:]))
			stack = stack[:lowest]
		}
		return lowest
	}
	for node := range next {
		if groupOf[node] == unvisited {
			visit(node)
		}
	}
	return groups, groupOf
}
