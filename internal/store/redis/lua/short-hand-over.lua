-- A free mutex goes to the first in the queue, if that is a live waiter for a mutex
-- and none of Redisson's waits. Any other is put back. The lock is free by now, so a
-- failure on a side key must not fail the release.
local queue, waiters = stem .. 'queue', stem .. 'waiters'
local head = pcall_('zpopmin', queue)
local successor = head[1]
awaited = successor
if successor then
  local entry = pcall_('hget', waiters, successor)
  local asked, wanted, lease, wishes, holds, _, seq = match(type(entry) == 'string' and entry or '', WAITER)
  local grants = stem .. 'grant:' .. string.sub(successor, 1, 36)
  local counts = counted and wanted == 'mutex' and now() - asked < LIVENESS
    and pcall_('pubsub', sharded and 'shardnumsub' or 'numsub', channel, stem .. 'news', grants)
  if counts and not counts.err and counts[2] <= counts[4] and (counts[6] > 0 or not find(wishes, 'l', 1, true)) then
    local waited = math.max(now() - asked, 0)
    local short = math.min(lease + 0, LIVENESS - waited)
    call('hdel', waiters, successor)
    call('hset', key, successor, holds)
    call('pexpire', key, int(short))
    publish(grants, seq .. ' ' .. int(waited + short) .. ' ' .. successor .. tokensFor(key, wishes, flags))
    return 1
  end
  pcall_('zadd', queue, head[2], successor)
  pcall_('pexpire', queue, '3000')
end
