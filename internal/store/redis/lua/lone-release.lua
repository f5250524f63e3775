-- Frees mutexes that nobody is expected to wait for. It does not read the queue: anybody
-- who does wait hears that the lock is free, and asks.
--
-- Keys: as in lone-acquire.lua.
-- Arguments: 'single' or 'cluster', then two for each call: 'release' and owner.
-- Replies, one for each call: 1 if it is freed, 2 if somebody has heard of that, 0 if the
--   owner does not hold it, and after an error -1. That and the reply to a single call are
--   as in lone-acquire.lua.
local pcall_, calls = redis.pcall, #KEYS / 2
local replies = calls > 1 and {}
--[[ include same-keys.lua ]]
for i = 1, calls do
  local key = KEYS[2 * i - 1]
  local removed = pcall_('hdel', key, ARGV[2 * i + 1])
  local reply = removed == 0 and 0 or -1
  if removed == 1 then
    local channel = string.find(key, '{', 1, true) and 'redisson_lock__channel:' .. key or 'redisson_lock__channel:{' .. key .. '}'
    local heard = ARGV[1] == 'cluster' and pcall_('spublish', channel, '0')
    if type(heard) ~= 'number' then
      heard = pcall_('publish', channel, '0')
    end
    reply = type(heard) == 'number' and heard > 0 and 2 or 1
  end
  if not replies then
    return reply
  end
  replies[i] = reply
end
return replies
