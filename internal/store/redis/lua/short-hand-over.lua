-- A free mutex goes to the first in the queue, if that is a live waiter for a mutex
-- and none of Redisson's waits. This then sets grant to the waiter's message, and channel to
-- where that is to be published. Any other waiter is put back, and awaited is set.
-- The lock is free by now, so a failure on a side key must not fail the release.
local queue, waiters = stem .. 'queue', stem .. 'waiters'
local head = pcall_('zpopmin', queue)
local successor = head[1]
if successor then
  local entry = pcall_('hget', waiters, successor)
  local asked, wanted, lease, wishes, holds, _, seq = match(type(entry) == 'string' and entry or '', WAITER)
  local grants = stem .. 'grant:' .. string.sub(successor, 1, 36)
  time = time or call('time')
  local waited = wanted == 'mutex' and math.max(time[1] * 1000 + math.floor(time[2] / 1000) - asked, 0)
  local counts = counted and waited and waited < LIVENESS
    and pcall_('pubsub', sharded and 'shardnumsub' or 'numsub', channel, stem .. 'news', grants)
  if counts and not counts.err and counts[2] <= counts[4] and (counts[6] > 0 or not find(wishes, 'l', 1, true)) then
    local short = math.min(lease + 0, LIVENESS - waited)
    call('hdel', waiters, successor)
    call('hset', key, successor, holds)
    call('pexpire', key, string.format('%d', short))
    channel, grant = grants, seq .. string.format(' %d ', waited + short) .. successor
    if find(flags, 't', 1, true) then
      --[[ include clock.lua token.lua ]]
      grant = grant .. tokensFor(tag, wishes, flags)
    end
  else
    pcall_('zadd', queue, head[2], successor)
    pcall_('pexpire', queue, '3000')
    awaited = true
  end
end
