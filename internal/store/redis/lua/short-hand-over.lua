-- A free mutex goes to the first in the queue, if that is a live waiter for a mutex
-- and none of Redisson's waits. Any other is put back. The lock is free by now, so a
-- failure on a side key must not fail the release.
local queue, waiters = stem .. 'queue', stem .. 'waiters'
local head = pcall_('zpopmin', queue)
local heir = head[1]
awaited = heir
if heir then
  local entry = pcall_('hget', waiters, heir)
  local asked, wanted, lease, wishes, holds, _, seq = match(type(entry) == 'string' and entry or '', WAITER)
  local grants = stem .. 'grant:' .. string.sub(heir, 1, 36)
  local counts = counted and wanted == 'mutex' and now() - asked < LIVENESS
    and pcall_('pubsub', sharded and 'shardnumsub' or 'numsub', channel, stem .. 'news', grants)
  if counts and not counts.err and counts[2] <= counts[4] and (counts[6] > 0 or not find(wishes, 'l', 1, true)) then
    local waited = math.max(now() - asked, 0)
    local short = math.min(lease + 0, LIVENESS - waited)
    call('hdel', waiters, heir)
    call('hset', key, heir, holds)
    call('pexpire', key, int(short))
    publish(grants, seq .. ' ' .. int(waited + short) .. ' ' .. heir .. tokensFor(key, wishes, flags))
    return 1
  end
  pcall_('zadd', queue, head[2], heir)
  pcall_('pexpire', queue, '3000')
end
