-- The lock script. One run serves any number of calls, each on its own lock.
--
-- Keys, two for each call:
--   the lock's hash, and the stem of its side keys. The stem is never written,
--   so a cluster refuses the call while the slot is half moved, and the script
--   never sees a lock without its side keys.
-- Arguments: 'single' or 'cluster', then five for each call:
--   verb, mode, owner, milliseconds, and '<flags> <count> <extra> <number> <text>'.
--   verbs.lua and holder.lua say what each verb makes of them.
-- Replies, one for each call:
--   0 not held, 1 done, 2 released and somebody heard of it,
--   or an array that opens with a word.
--
-- Running a call twice is safe: an owner names one acquisition, counts are set
-- and never added to, a lease only grows, and a release removes only its owner.

local call, pcall_, find = redis.call, redis.pcall, string.find
local sharded = ARGV[1] == 'cluster'
local counted = true -- whether a count of subscribers covers all of them

local function braced(key)
  return find(key, '{', 1, true) and key or '{' .. key .. '}'
end

-- publish reports whether anybody is known to have heard.
local function publish(channel, message)
  local heard = pcall_(sharded and 'spublish' or 'publish', channel, message)
  if sharded and type(heard) ~= 'number' then
    sharded, counted = false, false
    pcall_('publish', channel, message)
  end
  return type(heard) == 'number' and heard > 0
end

-- Lua builds every function anew on each run, which costs as much as a dozen
-- commands. So each part is built when a call first needs it.
local verbs
local function load()
  --[[ include state.lua mutex.lua ]]
  setmetatable(kinds, {__index = function(_, mode)
    if mode == 'read' or mode == 'write' then
      --[[ include rwlock.lua ]]
    elseif mode == 'semaphore' then
      --[[ include semaphore.lua ]]
    end
    return mode and rawget(kinds, mode)
  end})
  --[[ include token.lua queue.lua verbs.lua ]]
end

local function serve(i)
  local key, stem, at = KEYS[2 * i - 1], KEYS[2 * i], 5 * i - 3
  local verb, mode, owner, ms, detail = ARGV[at], ARGV[at + 1], ARGV[at + 2], ARGV[at + 3], ARGV[at + 4]

  if mode == 'mutex' and not find(detail, '^%a*[tgs]') then
    if verb == 'acquire' then
      if call('exists', key, stem .. 'waiters') == 0 then
        call('hset', key, owner, '1')
        call('pexpire', key, ms)
        return 1
      end
    elseif verb == 'release' and ms == '0' and pcall_('hdel', key, owner) == 1 then
      if call('exists', stem .. 'waiters') == 1 then
        verb = 'released'
      elseif publish('redisson_lock__channel:' .. braced(key), '0') then
        verb = 'announced'
      else
        return 1
      end
    end
  end

  verbs = verbs or load()
  return verbs(verb, i, key, stem, mode, owner, ms, detail)
end

local replies = {}
for i = 1, #KEYS / 2 do
  local ok, reply = pcall(serve, i)
  if not ok then
    reply = {'error', type(reply) == 'table' and reply.err or tostring(reply)}
    if find(reply[2], 'READONLY', 1, true) or find(reply[2], 'non local key', 1, true) then
      -- As an error of the whole run, this makes go-redis leave a demoted primary.
      return redis.error_reply("READONLY You can't write against a read only replica.")
    end
  end
  replies[i] = reply
end
return replies
